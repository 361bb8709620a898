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

/**
 * Leaves alone what has not changed, or what the reader is selecting.
 * @type {(parent: Element, ...children: Content[]) => void}
 */
export function update(parent, ...children) {
  const fresh = /** @type {Element} */ (parent.cloneNode());
  fresh.append(...children);
  const selection = getSelection();
  const selecting = selection && !selection.isCollapsed && parent.contains(selection.anchorNode);
  if (!selecting && !parent.isEqualNode(fresh)) parent.replaceChildren(...fresh.childNodes);
}

/** @type {(...children: Content[]) => HTMLElement} */
export const span = (...children) => make('span', {}, ...children);

/** @type {(value: number) => string} */
export const count = (value) => value.toLocaleString('en');

/** @type {(seconds: number) => string} */
export function brief(seconds) {
  if (seconds < 100) return `${Math.round(seconds)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** @type {(time: string | null) => Content} */
export function when(time) {
  if (!time) return 'never';
  const ahead = (Date.parse(time) - Date.now()) / 1000;
  return make('time', { title: time }, ahead > 0 ? `in ${brief(ahead)}` : `${brief(-ahead)} ago`);
}

/** @type {(url: string) => HTMLElement} */
export const targetLink = (url) => make('a', { href: `#${encodeURIComponent(url)}` }, url);

/** @type {(fields: import('./api.mjs').FieldChange[]) => HTMLElement} */
export const changes = (fields) =>
  span(...fields.map(({ field, from, to }) =>
    make('div', {}, `${field} `, make('del', {}, from || '(none)'), ' → ', make('ins', {}, to || '(none)'))));

/** @type {(heads: string[], rows: Content[][], none: string) => HTMLElement} */
export function table(heads, rows, none) {
  if (rows.length === 0) return make('div', { class: 'quiet' }, none);
  return make('table', {},
    make('tr', {}, ...heads.map((head) => make('th', { scope: 'col' }, head))),
    ...rows.map((row) => make('tr', {}, ...row.map((cell) => make('td', {}, cell)))));
}

/** @type {(rows: Record<string, Content>) => HTMLElement} */
export const facts = (rows) =>
  make('table', {}, ...Object.entries(rows).map(([name, value]) =>
    make('tr', {}, make('th', { scope: 'row' }, name), make('td', {}, value))));
