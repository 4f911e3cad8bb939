// Finds and hides boxes: the elements with `data-splitmap-experiment`.

import { attempt } from "./support.js";

const BOX = "[data-splitmap-experiment]";
const ALTERNATIVE = "[data-splitmap-alternative]";
export const UNDECIDED = `${BOX}:not([data-splitmap-shown])`;

export const isParsing = () => document.readyState === "loading";

/** @param {ParentNode} root @param {string} selector @returns {HTMLElement[]} */
const all = (root, selector) => [.../** @type {NodeListOf<HTMLElement>} */ (root.querySelectorAll(selector))];

/** Whether the parser has come to something after it. @param {Node | null} node @returns {boolean} */
const isPassed = (node) => !!node && (!!node.nextSibling || isPassed(node.parentNode));

/** The boxes that are parsed whole, and not inside an alternative that the visitor does not see. */
export const visibleBoxes = () =>
  all(document, BOX).filter((box) => (!isParsing() || isPassed(box)) && !box.closest(`${ALTERNATIVE}[hidden]`));

/** @param {HTMLElement} box */
export const partsOf = (box) => all(box, `:scope>${ALTERNATIVE}`);

/** @param {HTMLElement} box */
export const alternativesOf = (box) => [...new Set(partsOf(box).map((part) => part.dataset.splitmapAlternative))];

/**
 * Hides undecided boxes, by the first rule of the style sheet that it gives. It also lets `hidden` win over an
 * alternative's own `display`. No content security policy refuses a constructed style sheet.
 */
export function hideBoxes() {
  return attempt(() => {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(`${UNDECIDED}{visibility:hidden}${ALTERNATIVE}[hidden]{display:none!important}`);
    document.adoptedStyleSheets.push(sheet);
    return sheet;
  });
}
