import { follow } from './hooks.mjs';
/** @import { realTime } from './hooks.mjs' */

/**
 * Notes what cannot be read from the DOM afterwards: which nodes came with the document, closed shadow roots,
 * the text of rules that scripts added, and the first error.
 * @param {ReturnType<typeof realTime>} real
 * @param {() => boolean} requestFailed
 */
export function watchDocument(real, requestFailed) {
  /** @type {WeakMap<Element, ShadowRoot>} Closed ones too. */
  const shadows = new WeakMap();
  /** @type {Set<ShadowRoot>} */
  const roots = new Set();
  /** @type {WeakMap<CSSStyleSheet, string[]>} Sheets that scripts edited, with the rules they added. */
  const edited = new WeakMap();
  /** @type {WeakMap<CSSStyleSheet, string>} What constructed sheets were last given as a whole. */
  const replaced = new WeakMap();
  /** @type {WeakSet<Node>} Nodes that came with the document. */
  const served = new WeakSet();

  let changes = 0;
  let changedAt = real.now();
  let reacted = false;
  let exception = '';

  /**
   * @param {MutationRecord[]} batch
   * @param {boolean} byParser
   */
  function note(batch, byParser) {
    changes++;
    changedAt = real.now();
    for (const record of batch) {
      const { type } = record;
      if (type === 'attributes') continue;
      if (byParser) for (const node of record.addedNodes) served.add(node);
      else if (type === 'characterData') served.delete(record.target);
      reacted ||= !byParser && requestFailed();
    }
  }
  const mutations = new MutationObserver((batch) =>
    note(batch, document.readyState === 'loading' && !document.currentScript),
  );
  const everything = { subtree: true, childList: true, characterData: true, attributes: true };
  mutations.observe(document, everything);
  document.addEventListener('readystatechange', () => {
    if (document.readyState === 'interactive') note(mutations.takeRecords(), true);
  });
  // The browser runs this just before the page's first script, when some of the document is there already.
  const walker = document.createTreeWalker(document);
  while (walker.nextNode()) served.add(walker.currentNode);

  follow(Element.prototype, 'attachShadow', (host, _, root) => {
    shadows.set(host, root);
    roots.add(root);
    mutations.observe(root, everything);
  });
  for (const name of ['insertRule', 'addRule', 'deleteRule', 'removeRule']) {
    follow(CSSStyleSheet.prototype, name, (sheet, [rule, block]) => {
      if (!edited.has(sheet)) edited.set(sheet, []);
      if (name === 'insertRule') edited.get(sheet)?.push(String(rule));
      if (name === 'addRule') edited.get(sheet)?.push(`${rule} { ${block} }`);
    });
  }
  for (const name of ['replace', 'replaceSync']) {
    follow(CSSStyleSheet.prototype, name, (sheet, [css]) => void replaced.set(sheet, String(css)));
  }

  /** @param {unknown} error */
  function noteException(error) {
    const line = String(error).replace(/\p{Control}/gu, ' ');
    if (!line.includes('while prerendering')) exception ||= line.slice(0, 200);
  }
  addEventListener('error', (event) => noteException(event.message));
  addEventListener('unhandledrejection', (event) => noteException(event.reason));

  const childNodes = /** @type {() => NodeListOf<Node>} */ (
    Object.getOwnPropertyDescriptor(Node.prototype, 'childNodes')?.get
  );
  const firstChild = /** @type {() => Node | null} */ (
    Object.getOwnPropertyDescriptor(Node.prototype, 'firstChild')?.get
  );
  /** @param {Element} element */
  const shadowOf = (element) =>
    element instanceof HTMLFormElement ? null : (shadows.get(element) ?? element.shadowRoot);

  /**
   * The children as they are shown: through shadow roots and slots.
   * @param {Element} element
   * @returns {Node[]}
   */
  function childrenOf(element) {
    const children = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
    if (children.length > 0) return children;
    const parent = shadowOf(element) ?? element;
    for (let child = firstChild.call(parent); child; child = child.nextSibling) {
      // A form's fields hide its own properties of the same name.
      if (child instanceof HTMLFormElement) return [...childNodes.call(parent)];
      children.push(child);
    }
    return children;
  }

  return {
    childrenOf,
    shadowOf,
    roots,
    edited,
    replaced,
    served,
    changes: () => changes,
    state: () => ({ reacted, exception, sinceChange: Math.floor(real.now() - changedAt) }),
  };
}
