import { identityKey, identityOf } from './head.mjs';
import { styleReader } from './styles.mjs';
/** @import { watchDocument } from './watch.mjs' */

/**
 * Writes the page as HTML that shows the same without scripts. It only reads the DOM, so no code of the
 * page can react to it. HTML that is too long is returned as null.
 * @param {ReturnType<typeof watchDocument>} watched
 * @param {number} maxLength
 * @param {ReturnType<typeof identityOf>} [identity] What the head is to say, if not what it says now.
 */
export function serialize(watched, maxLength, identity = identityOf(watched)) {
  // Googlebot reads only the first 2 MB. Styles longer than this in all go after the content.
  const BULKY_STYLES = 100_000;
  const VOID = /^(?:area|base|br|col|embed|frame|hr|img|input|link|meta|param|source|track|wbr)$/;
  const FALLBACK = /^(?:iframe|noembed|noframes)$/;
  const METADATA = /^(?:base|link|meta|noscript|script|style|template|title)$/;
  const URL_ATTRIBUTE = /^(?:href|xlink:href|src|data|action|formaction)$/;
  const DROPPED =
    'noscript, meta[charset], meta[http-equiv=content-type i], ' +
    'meta[http-equiv=content-security-policy i], link[rel~=modulepreload i], ' +
    'link[as=script i], link[rel~=prefetch i][href$=".js"], meta[name=csp-nonce], meta[property=csp-nonce], ' +
    'meta[name=prerender-status-code i], meta[name=prerender-header i], ' +
    'meta[name="render:status_code" i], meta[name="render:header" i]';
  /** @type {Record<string, string>} */
  const ENTITIES = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };

  const { childrenOf, shadowOf, edited } = watched;
  const { rulesOf, cssOf, inlineCss } = styleReader(watched);
  // A form's fields hide its own properties of the same name.
  const { matches, getAttribute, getAttributeNames } = Element.prototype;
  const nameOf = /** @type {() => string} */ (
    Object.getOwnPropertyDescriptor(Element.prototype, 'localName')?.get
  );

  let html = '';
  /** @type {{at: number, tag: string}[]} The document's styles, and where in `html` each stood. */
  const styles = [];
  /** @type {Map<string, Set<string>>} The styles of shadow roots, each with the names of its hosts. */
  const scoped = new Map();
  let endOfHead = 0;
  let endOfBody = -1;

  // Not `instanceof`, which is false for a node that another frame's document made.
  /** @param {Node} node @returns {node is Text} */
  const isText = (node) => node.nodeType === Node.TEXT_NODE || node.nodeType === Node.CDATA_SECTION_NODE;
  /** @param {Node} node @returns {node is Element} */
  const isElement = (node) => node.nodeType === Node.ELEMENT_NODE || node instanceof HTMLFormElement;
  /** @param {string} letter */
  const entityOf = (letter) => ENTITIES[letter];
  /** @param {string} text */
  const escapeText = (text) => text.replace(/[&<>]/g, entityOf);
  /** @param {string} text */
  const escapeValue = (text) => text.replace(/[&<>"]/g, entityOf);
  /** @param {string} css */
  const escapeCss = (css) => css.replace(/<(?=\/style)/gi, '\\3c ');
  /** @param {string} css */
  const styleTag = (css) => (css ? `<style>${escapeCss(css)}</style>` : '');

  /**
   * @param {Element} host
   * @param {string} css
   */
  function addScoped(host, css) {
    if (css) scoped.set(css, (scoped.get(css) ?? new Set()).add(CSS.escape(nameOf.call(host))));
  }

  /**
   * @param {Element} element
   * @param {string} tag
   */
  function addStyle(element, tag) {
    if (element.isConnected) styles.push({ at: html.length, tag });
    else html += tag;
  }

  /**
   * The attribute that holds a field's present state, and its value, which is null if it is to be absent.
   * @param {Element} element
   * @param {string} name
   * @returns {[string, string | null] | undefined}
   */
  function stateOf(element, name) {
    if (name === 'option' && element instanceof HTMLOptionElement) {
      return ['selected', element.selected ? '' : null];
    }
    if (name !== 'input' || !(element instanceof HTMLInputElement)) return undefined;
    if (/^(?:checkbox|radio)$/.test(element.type)) return ['checked', element.checked ? '' : null];
    const changed = element.value !== element.defaultValue && !/^(?:password|file)$/.test(element.type);
    return changed ? ['value', element.value] : undefined;
  }

  /**
   * @param {Element} element
   * @param {[string, string | null]} [state]
   */
  function attributesOf(element, state) {
    let text = '';
    for (const name of getAttributeNames.call(element)) {
      let value = getAttribute.call(element, name) ?? '';
      if (name === 'nonce' || name === state?.[0]) continue;
      if (name.startsWith('on') && (name in element || /^onfocus/.test(name))) continue;
      if (URL_ATTRIBUTE.test(name) && /^javascript:/i.test(value.replace(/[\0- ]/g, ''))) continue;
      if (name === 'sandbox' && matches.call(element, '[srcdoc]')) continue;
      if (name === 'style') value = inlineCss(element, value);
      // An empty sandbox keeps the scripts of an inline frame from running.
      text += ` ${name}="${escapeValue(value)}"${name === 'srcdoc' ? ' sandbox=""' : ''}`;
    }
    return state && state[1] !== null ? `${text} ${state[0]}="${escapeValue(state[1])}"` : text;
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
      else addStyle(element, `<style${attributesOf(element)}>${escapeCss(cssOf(element))}</style>`);
    } else if (element instanceof HTMLLinkElement && element.sheet) {
      const { href, sheet } = element;
      if (href.startsWith(`blob:${location.origin}/`)) addStyle(element, styleTag(rulesOf(sheet)));
      else addStyle(element, `<link${attributesOf(element)}>${styleTag(edited.get(sheet)?.join('\n') ?? '')}`);
    } else if (element instanceof HTMLSlotElement && element.getRootNode() instanceof ShadowRoot) {
      childrenOf(element).forEach(write);
    } else {
      return matches.call(element, DROPPED);
    }
    return true;
  }

  /**
   * Any text or other element would end the head when the snapshot is parsed. Nothing there is shown, so
   * only the metadata inside such an element is kept.
   * @param {Node} node
   * @param {Map<Element, Element>} unwritten The tags of the page's identity.
   */
  function writeInHead(node, unwritten) {
    if (!isElement(node) || node instanceof SVGElement) return;
    if (!METADATA.test(nameOf.call(node))) {
      for (const child of childrenOf(node)) writeInHead(child, unwritten);
    } else if (unwritten.has(node) || !identityKey(node)) {
      write(unwritten.get(node) ?? node);
      unwritten.delete(node);
    }
  }

  function writeHead() {
    const { head } = document;
    html += `<head${head ? attributesOf(head) : ''}><meta charset="utf-8">`;
    const unwritten = new Map(identity.tags);
    for (const child of head ? childrenOf(head) : []) writeInHead(child, unwritten);
    for (const copy of unwritten.values()) write(copy);
    endOfHead = html.length;
    html += '</head>';
  }

  /** @param {Node} node */
  function write(node) {
    if (html.length > maxLength) return;
    if (isText(node)) html += escapeText(node.data);
    if (!isElement(node)) return;
    const name = nameOf.call(node);
    if (name === 'head' && node === document.head) return;
    if ((METADATA.test(name) || name === 'slot') && writeSpecial(node, name)) return;

    html += `<${name}${attributesOf(node, stateOf(node, name))}>`;
    if (VOID.test(name) && !(node instanceof SVGElement)) return;
    // The head comes first, whatever a script put before it.
    if (node === documentElement) writeHead();
    for (const sheet of shadowOf(node)?.adoptedStyleSheets ?? []) addScoped(node, rulesOf(sheet));
    // A parser drops the first line break of these two.
    if (name === 'textarea' && node instanceof HTMLTextAreaElement) {
      html += escapeText(node.value.replace(/^\n/, '\n\n'));
    } else if (name === 'template' && node instanceof HTMLTemplateElement) {
      node.content.childNodes.forEach(write);
    } else if (!FALLBACK.test(name)) {
      if (name === 'pre' && node.firstChild?.nodeValue?.startsWith('\n')) html += '\n';
      childrenOf(node).forEach(write);
    }
    if (name === 'body' && node === document.body) endOfBody = html.length;
    html += `</${name}>`;
  }

  /** Adopted sheets and those of shadow roots, each once however many roots have it. */
  function sharedStyles() {
    const sheets = new Set(document.adoptedStyleSheets.map(rulesOf));
    for (const [css, hosts] of scoped) {
      const rules = css.replace(/:host\(/g, ':scope:is(').replace(/:host(?![-\w])/g, ':scope');
      if (rules !== css || !sheets.has(css)) sheets.add(`@scope (${[...hosts].join(', ')}) {\n${rules}\n}`);
    }
    return [...sheets].map(styleTag).join('');
  }

  /** Styles move all together or not at all, so that they keep their order in the cascade. */
  function withStyles() {
    styles.push({ at: endOfHead, tag: sharedStyles() });
    const bulky = endOfBody >= 0 && styles.reduce((sum, { tag }) => sum + tag.length, 0) > BULKY_STYLES;
    if (bulky) for (const style of styles) style.at = endOfBody;
    let whole = '';
    let from = 0;
    for (const { at, tag } of styles.sort((one, other) => one.at - other.at)) {
      whole += html.slice(from, (from = at)) + tag;
    }
    return whole + html.slice(from);
  }

  const { doctype, documentElement } = document;
  if (doctype) html += new XMLSerializer().serializeToString(doctype);
  if (documentElement) write(documentElement);
  html = withStyles();

  const { address, status, headers } = identity;
  return {
    html: html.length > maxLength ? null : html.replace(/\p{Surrogate}/gu, '\ufffd'),
    type: document.contentType,
    address,
    status,
    headers,
  };
}
