import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["static/**"],
    languageOptions: { ecmaVersion: 2022, sourceType: "script", globals: globals.browser },
  },
  { ignores: ["static/**"], languageOptions: { globals: globals.node } },
  // These tests hand functions to the browser, which runs them in the page.
  { files: ["tests/clients/**"], languageOptions: { globals: { ...globals.browser, splitmap: "readonly" } } },
];
