/**
 * @typedef {object} Serialized What watch() returns, as far as it is needed here.
 * @property {(element: Element) => Node[]} childrenOf
 * @property {(element: Element) => ShadowRoot | null} shadowOf
 * @property {WeakMap<CSSStyleSheet, string[]>} edited
 * @property {() => string} address
 */

/**
 * Writes the page as HTML that shows the same without scripts. It only reads the DOM, so no code of the
 * page can react to it.
 * @param {Serialized} watched
 * @param {number} maxLength Longer HTML is returned as null.
 */
function serialize({ childrenOf, shadowOf, edited, address }, maxLength) {
  const VOID = /^(?:area|base|br|col|embed|frame|hr|img|input|link|meta|param|source|track|wbr)$/;
  const FALLBACK = /^(?:iframe|noembed|noframes)$/;
  const URL_ATTRIBUTE = /^(?:href|xlink:href|src|data|action|formaction)$/;
  const DROPPED =
    'noscript, meta[charset], meta[http-equiv=content-type i], ' +
    'meta[http-equiv=content-security-policy i], link[rel~=modulepreload i], ' +
    'link[as=script i], link[rel~=prefetch i][href$=".js"], meta[name=csp-nonce], meta[property=csp-nonce]';
  /** @type {Record<string, string>} */
  const ENTITIES = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };

  // A form's fields hide its own properties of the same name.
  const { matches, getAttribute, getAttributeNames } = Element.prototype;
  const nameOf = /** @type {() => string} */ (
    Object.getOwnPropertyDescriptor(Element.prototype, 'localName')?.get
  );

  let html = '';
  let status = '';
  /** @type {string[]} */
  const headers = [];
  /** @type {Set<string>} Styles of shadow roots, each once however many hosts have it. */
  const scoped = new Set();
  let endOfHead = -1;

  // Not `instanceof`, which is false for a node that another frame's document made.
  /** @param {Node} node @returns {node is Text} */
  const isText = (node) => node.nodeType === Node.TEXT_NODE || node.nodeType === Node.CDATA_SECTION_NODE;
  /** @param {Node} node @returns {node is Element} */
  const isElement = (node) => node.nodeType === Node.ELEMENT_NODE || node instanceof HTMLFormElement;
  /** @param {string} text */
  const escapeText = (text) => text.replace(/[&<>]/g, (letter) => ENTITIES[letter]);
  /** @param {string} text */
  const escapeValue = (text) => text.replace(/[&<>"]/g, (letter) => ENTITIES[letter]);
  /** @param {string} css */
  const escapeCss = (css) => css.replace(/<(?=\/style)/gi, '\\3c ');
  /** @param {string} css */
  const styleTag = (css) => (css ? `<style>${escapeCss(css)}</style>` : '');
  /** @param {CSSStyleSheet} sheet */
  const rulesOf = (sheet) => (sheet.disabled ? '' : [...sheet.cssRules].map((rule) => rule.cssText).join('\n'));

  /**
   * The text is kept where it is the whole truth: the browser's own spelling loses what it does not know.
   * @param {HTMLStyleElement | SVGStyleElement} style
   */
  function cssOf({ sheet, textContent }) {
    return sheet && (edited.has(sheet) || sheet.disabled) ? rulesOf(sheet) : (textContent ?? '');
  }

  /**
   * @param {Element} host
   * @param {string} css
   */
  function addScoped(host, css) {
    const rules = css.replace(/:host\(/g, ':scope:is(').replace(/:host(?![-\w])/g, ':scope');
    if (rules) scoped.add(`@scope (${CSS.escape(nameOf.call(host))}) {\n${rules}\n}`);
  }

  /** @param {Element} element */
  function attributesOf(element) {
    let text = '';
    for (const name of getAttributeNames.call(element)) {
      const value = getAttribute.call(element, name) ?? '';
      if (name === 'nonce' || (name.startsWith('on') && (name in element || /^onfocus/.test(name)))) continue;
      if (URL_ATTRIBUTE.test(name) && /^javascript:/i.test(value.replace(/[\0- ]/g, ''))) continue;
      if (name === 'sandbox' && matches.call(element, '[srcdoc]')) continue;
      // An empty sandbox keeps the scripts of an inline frame from running.
      text += ` ${name}="${escapeValue(value)}"${name === 'srcdoc' ? ' sandbox=""' : ''}`;
    }
    return text;
  }

  /**
   * Writes the elements that are not written as they are. False for any other.
   * @param {Element} element
   * @param {string} name
   */
  function writeSpecial(element, name) {
    if (name === 'script') {
      if (/^\s*application\/ld\+json\s*(?:;|$)/i.test(element.getAttribute('type') ?? '')) {
        const json = (element.textContent ?? '').replace(/<(?=\/script|!--)/gi, '\\u003c');
        const text = element instanceof SVGElement ? escapeText(json) : json;
        html += `<script${attributesOf(element)}>${text}</script>`;
      }
    } else if (element instanceof HTMLStyleElement) {
      const root = element.getRootNode();
      if (root instanceof ShadowRoot) addScoped(root.host, cssOf(element));
      else html += `<style${attributesOf(element)}>${escapeCss(cssOf(element))}</style>`;
    } else if (element instanceof HTMLLinkElement && element.sheet) {
      const { href, sheet } = element;
      if (href.startsWith(`blob:${location.origin}/`)) html += styleTag(rulesOf(sheet));
      else html += `<link${attributesOf(element)}>${styleTag(edited.get(sheet)?.join('\n') ?? '')}`;
    } else if (element instanceof HTMLMetaElement && /^prerender-(?:status-code|header)$/i.test(element.name)) {
      if (/header/i.test(element.name)) headers.push(element.content);
      else status = element.content.trim();
    } else if (element instanceof HTMLSlotElement && element.getRootNode() instanceof ShadowRoot) {
      childrenOf(element).forEach(write);
    } else {
      return matches.call(element, DROPPED);
    }
    return true;
  }

  /** @param {Node} node */
  function write(node) {
    if (html.length > maxLength) return;
    if (isText(node)) html += escapeText(node.data);
    if (!isElement(node)) return;
    const name = nameOf.call(node);
    if (writeSpecial(node, name)) return;

    html += `<${name}${attributesOf(node)}>`;
    if (VOID.test(name) && !(node instanceof SVGElement)) return;
    if (node === document.head) html += '<meta charset="utf-8">';
    for (const sheet of shadowOf(node)?.adoptedStyleSheets ?? []) addScoped(node, rulesOf(sheet));
    // A parser drops the first line break of these.
    if (/^(?:pre|textarea)$/.test(name) && node.firstChild?.nodeValue?.startsWith('\n')) html += '\n';
    if (node instanceof HTMLTemplateElement) node.content.childNodes.forEach(write);
    else if (!FALLBACK.test(name)) childrenOf(node).forEach(write);
    if (node === document.head) endOfHead = html.length;
    html += `</${name}>`;
  }

  const { doctype, documentElement } = document;
  if (doctype) html += new XMLSerializer().serializeToString(doctype);
  if (!document.head) endOfHead = (html += '<meta charset="utf-8">').length;
  if (documentElement) write(documentElement);
  const styles = [...document.adoptedStyleSheets.map(rulesOf), ...scoped].map(styleTag).join('');
  html = html.slice(0, endOfHead) + styles + html.slice(endOfHead);

  return {
    html: html.length > maxLength ? null : html.replace(/\p{Surrogate}/gu, '\ufffd'),
    type: document.contentType,
    address: address(),
    status,
    headers,
  };
}
