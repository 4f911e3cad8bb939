import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/", "dist/", "static/splitmap.js", "static/snippet.js"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["static/**"],
    languageOptions: { ecmaVersion: 2022, sourceType: "script", globals: globals.browser },
  },
  { files: ["tracker/**"], languageOptions: { ecmaVersion: 2022, globals: globals.browser } },
  { ignores: ["static/**", "tracker/**"], languageOptions: { globals: globals.node } },
  // These tests hand functions to the browser, which runs them in the page.
  { files: ["tests/clients/**"], languageOptions: { globals: { ...globals.browser, splitmap: "readonly" } } },
];
