// Elements from data. Strings only ever become text nodes.

/** @typedef {Node | string} Content */

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(element: Element, attributes: Record<string, string | number>, children: Content[]) => void} */
export function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
}

/** @type {(tag: string, attributes?: Record<string, string | number>, ...children: Content[]) => HTMLElement} */
export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  fill(element, attributes, children);
  return element;
}

/** @type {(node: Node) => string} */
const identity = (node) => node.nodeName + ((node instanceof Element && node.getAttribute('data-key')) || '');

/** @type {(node: Node, fresh: Node) => void} */
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element && fresh instanceof Element)) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  update(node, ...fresh.childNodes);
}

/**
 * Changes only what differs, so that focus, a selection and a click under way all last. An element with a
 * data-key is only ever reused for the same key.
 * @type {(parent: Element, ...children: Content[]) => void}
 */
export function update(parent, ...children) {
  const spare = [...parent.childNodes];
  const nodes = children.map((child) => {
    const fresh = typeof child === 'string' ? new Text(child) : child;
    const at = spare.findIndex((node) => identity(node) === identity(fresh));
    if (at < 0) return fresh;
    const [node] = spare.splice(at, 1);
    patch(node, fresh);
    return node;
  });
  for (const node of spare) node.remove();
  // Moving an element takes its focus away, so the others are placed around the one that has it.
  /** @type {Node | null} */
  let next = null;
  for (const node of nodes.reverse()) {
    const placed = node.parentNode === parent && node.nextSibling === next;
    if (!placed && !node.contains(document.activeElement)) parent.insertBefore(node, next);
    next = node;
  }
}

/** @type {(...children: Content[]) => HTMLElement} */
export const span = (...children) => make('span', {}, ...children);

/** @type {(...children: Content[]) => HTMLElement} */
export const note = (...children) => make('div', { class: 'quiet' }, ...children);

/** @type {(value: number) => string} */
export const count = (value) => value.toLocaleString('en');

/** @type {(seconds: number) => string} */
export function brief(seconds) {
  if (seconds < 100) return `${Math.round(seconds)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

let clockOffset = 0;

/** @param {string} now is the daemon's time, which the reader's clock may be far from */
export function setClock(now) {
  clockOffset = Date.parse(now) - performance.now();
}

/** @type {(time: string | null) => Content} */
export function when(time) {
  if (!time) return 'never';
  const ahead = (Date.parse(time) - performance.now() - clockOffset) / 1000;
  return make('time', { title: time }, ahead > 1 ? `in ${brief(ahead)}` : `${brief(Math.abs(ahead))} ago`);
}

/** @type {(url: string) => HTMLElement} */
export const targetLink = (url) => make('a', { class: 'url', href: `#${encodeURIComponent(url)}` }, url);

/** @type {(query: Record<string, string>, text: string) => HTMLElement} */
export const viewLink = (query, text) => make('a', { href: `#${new URLSearchParams(query)}` }, text);

/**
 * Of a list, only the items that differ. The daemon keeps the start of a long value, and a hash of the rest.
 * @param {import('./api.mjs').FieldChange} change
 */
function difference({ field, from, to }) {
  const cut = /\.\.\.#[0-9a-f]{16}$/;
  const isCut = cut.test(from) || cut.test(to);
  let [before, after] = [from, to].map((value) => value.replace(cut, '…').split(', '));
  if (field.includes('*') || isCut) {
    const length = Math.max(Math.min(before.length, after.length) - 1, 1);
    if (isCut) [before, after] = [before.slice(0, length), after.slice(0, length)];
    while (before.length && before[0] === after[0]) [before, after] = [before.slice(1), after.slice(1)];
    while (before.length && before.at(-1) === after.at(-1)) [before, after] = [before.slice(0, -1), after.slice(0, -1)];
    if (before.length + after.length === 0) return make('div', {}, `${field} differs further down the list`);
    // An item of a list comes with its place in it or its id.
    const place = before.length === 1 && after.length === 1 && /^\d+:/.exec(before[0])?.[0];
    if (place && after[0].startsWith(place)) {
      [field, before, after] = [field.replace('*', place.slice(0, -1)), [before[0].slice(place.length)], [after[0].slice(place.length)]];
    }
  }
  return make('div', {}, `${field} `, make('del', {}, before.join(', ') || '(none)'), ' → ', make('ins', {}, after.join(', ') || '(none)'));
}

/** @type {(fields: import('./api.mjs').FieldChange[]) => HTMLElement} */
export const changes = (fields) => span(...fields.map(difference));

/**
 * @template T
 * @param {string[]} heads
 * @param {T[]} items
 * @param {(item: T) => Content[]} cells
 * @param {string} none is shown in place of an empty table
 * @param {(item: T) => string} [key] names a row, so that it lasts while others come and go
 */
export function table(heads, items, cells, none, key = () => '') {
  if (items.length === 0) return note(none);
  return make('table', { class: 'list' },
    make('tr', {}, ...heads.map((head) => make('th', { scope: 'col' }, head))),
    ...items.map((item) => make('tr', { 'data-key': key(item) },
      ...cells(item).map((cell, i) => make('td', { 'data-head': heads[i] }, cell)))));
}

/** @type {(rows: Record<string, Content>) => HTMLElement} */
export const facts = (rows) =>
  make('table', {}, ...Object.entries(rows).map(([name, value]) =>
    make('tr', {}, make('th', { scope: 'row' }, name), make('td', {}, value))));
