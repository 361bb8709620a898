import { declarationsOf } from './head.mjs';
/** @import { watchDocument } from './watch.mjs' */

/**
 * Describes what the page shows: see PageState in scheduler/render/readiness.h.
 * @param {ReturnType<typeof watchDocument>} watched
 * @param {string} waitFor A selector, or "".
 */
export function inspect({ childrenOf, shadowOf, served }, waitFor) {
  const ENOUGH_TEXT = 3000;
  // Fewer links than this are a menu; more are what the page is about.
  const MENU_TEXT = 200;
  const FURNITURE =
    'script, style, noscript, template, nav, footer, aside, dialog, button, select, ' +
    'header:not(main *, article *, section *), ' +
    '[role=navigation], [role=banner], [role=contentinfo], [role=dialog], [role=alertdialog]';
  const HEADING = 'h1, h2, h3';
  const MOUNT = 'main, #app, #root, #__next, #__nuxt, #___gatsby, app-root';
  const SPINNER =
    '[aria-busy=true], [role=progressbar]:not([aria-valuenow]), [class*=spinner i], [class*=skeleton i], ' +
    '[class*=shimmer i], [class~=loader], [class~=loading]';
  const LOADING = new RegExp(
    '^(?:loading|please wait|one moment|just a moment|fetching|redirecting|chargement|cargando|carregando|' +
      'caricamento|laden|lädt|wird geladen|ładowanie|laddar|yükleniyor|загрузка|読み込み中|加载中|載入中|로딩 ?중)' +
      '((?:,? \\p{L}+){0,3})[ .…!]*$',
    'iu',
  );
  const APOLOGY =
    /\b(?:error|erreur|fehler|went wrong|failed|could ?n.?t|could not|unable to|try again|oops)\b/i;

  const { matches } = Element.prototype;
  let text = 0;
  let scriptedText = 0;
  let linkText = 0;
  let scriptedLinkText = 0;
  let placeholder = false;
  let apologises = false;

  /** @param {Node} node */
  const isBlank = (node) => node instanceof Comment || node.nodeValue?.trim() === '';
  /** @param {CSSStyleDeclaration} style */
  const isVisible = (style) => style.visibility === 'visible' && style.opacity !== '0';

  /**
   * @param {Element} element
   * @param {boolean} inLink
   * @param {boolean} inHeading
   */
  function measure(element, inLink, inHeading) {
    if (matches.call(element, FURNITURE)) return;
    const style = getComputedStyle(element);
    if (style.display === 'none') return;
    const children = childrenOf(element);
    const waits = matches.call(element, SPINNER) || (children.every(isBlank) && matches.call(element, MOUNT));
    placeholder ||= waits && isVisible(style);
    // Documentation sites make each heading a link to itself.
    inHeading ||= matches.call(element, HEADING);
    inLink = !inHeading && (inLink || element instanceof HTMLAnchorElement);

    for (const child of children) {
      if (text > ENOUGH_TEXT) return;
      if (child instanceof Element) measure(child, inLink, inHeading);
      if (!(child instanceof Text)) continue;
      const words = child.data.trim().replace(/\s+/g, ' ');
      const loading = LOADING.exec(words);
      // "Loading ramps" may be the name of a product.
      if (loading && (!loading[1] || /[.…]$/.test(words) || !(inLink || inHeading))) {
        placeholder ||= isVisible(style);
        continue;
      }
      const length = /[\p{L}\p{N}]/u.test(words) ? words.length : 0;
      const scripted = served.has(child) ? 0 : length;
      apologises ||= scripted > 0 && APOLOGY.test(words);
      if (inLink) {
        linkText += length;
        scriptedLinkText += scripted;
      } else {
        text += length;
        scriptedText += scripted;
      }
    }
  }

  /**
   * @param {Document | ShadowRoot} root
   * @returns {boolean}
   */
  function holdsMatch(root) {
    if (root.querySelector(waitFor)) return true;
    return [...root.querySelectorAll('*')].map(shadowOf).some((shadow) => shadow && holdsMatch(shadow));
  }

  const parsed = document.readyState !== 'loading';
  const loaded = document.readyState === 'complete';
  if (parsed && document.body) measure(document.body, false, false);
  if (linkText >= MENU_TEXT) {
    text += linkText;
    scriptedText += scriptedLinkText;
  }
  const flag = Reflect.get(window, 'prerenderReady');
  return {
    parsed,
    loaded,
    readyFlag: typeof flag === 'boolean' ? flag : null,
    found: waitFor !== '' && holdsMatch(document),
    declaresStatus: /^[345]\d\d$/.test(declarationsOf(served).status),
    text,
    scriptedText,
    size: text + (document.body?.textContent?.length ?? 0),
    placeholder,
    apologises,
  };
}
