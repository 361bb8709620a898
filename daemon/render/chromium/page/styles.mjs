/** @import { watchDocument } from './watch.mjs' */

/**
 * Reads style sheets as text that means the same when it is parsed again.
 *
 * The browser cannot spell a shorthand with var() once one of its parts is overridden, as in
 * `padding: var(--gap); padding-top: 0`. It writes the other parts with no value. Such a rule is taken from
 * the text that the page gave for it.
 * @param {ReturnType<typeof watchDocument>} watched
 */
export function styleReader({ edited, replaced }) {
  const VALUELESS = /(?<![\w-])(?!--)([\w-]+): ;/g;
  const BRACE_OR_QUOTED = /\/\*[^]*?\*\/|"(?:\\[^]|[^"\\])*"|'(?:\\[^]|[^'\\])*'|\\[^]|[{};]/g;
  /** @type {Map<CSSStyleSheet, string>} */
  const read = new Map();

  /** @param {string} css */
  const lostValues = (css) => css.includes(': ;') && css.search(VALUELESS) >= 0;

  /** @param {string} css */
  function topLevelRules(css) {
    const rules = [];
    let depth = 0;
    let start = 0;
    for (const { 0: token, index } of css.matchAll(BRACE_OR_QUOTED)) {
      if (token === '{') depth++;
      if (token === '}') depth--;
      if (depth === 0 && (token === '}' || token === ';')) rules.push(css.slice(start, (start = index + 1)));
    }
    return rules;
  }

  /**
   * The page's own text of each rule that uses var(), by the browser's spelling of it.
   * @param {CSSStyleSheet} sheet
   */
  function originalsOf(sheet) {
    const whole = replaced.get(sheet) ?? sheet.ownerNode?.textContent ?? '';
    const scratch = new CSSStyleSheet();
    /** @type {Map<string, string[]>} */
    const originals = new Map();
    for (const text of [whole, ...(edited.get(sheet) ?? [])].flatMap(topLevelRules)) {
      if (!text.includes('var(')) continue;
      scratch.replaceSync(text);
      const spelling = scratch.cssRules[0]?.cssText ?? '';
      originals.set(spelling, [...(originals.get(spelling) ?? []), text]);
    }
    return originals;
  }

  /** @param {CSSStyleSheet} sheet */
  function rulesOf(sheet) {
    if (sheet.disabled) return '';
    let css = read.get(sheet);
    if (css !== undefined) return css;
    let rules = Array.from(sheet.cssRules, (rule) => rule.cssText);
    if (rules.some(lostValues)) {
      const originals = originalsOf(sheet);
      const mend = (/** @type {string} */ rule) => originals.get(rule)?.shift() ?? rule.replace(VALUELESS, '');
      rules = rules.map((rule) => (lostValues(rule) ? mend(rule) : rule));
    }
    read.set(sheet, (css = rules.join('\n')));
    return css;
  }

  return {
    rulesOf,

    /**
     * The text is kept where it is the whole truth: the browser's own spelling loses what it does not know.
     * @param {HTMLStyleElement} style
     */
    cssOf: ({ sheet, textContent }) =>
      sheet && (edited.has(sheet) || sheet.disabled) ? rulesOf(sheet) : (textContent ?? ''),

    /**
     * A style attribute that a script built has no text to go back to, so it gets the computed values.
     * @param {Element} element
     * @param {string} css
     */
    inlineCss: (element, css) =>
      lostValues(css)
        ? css.replace(VALUELESS, (_, name) => `${name}: ${getComputedStyle(element).getPropertyValue(name)};`)
        : css,
  };
}
