// Everything on the page comes from the API, so a crawler that runs no script sees none of it.

/** @typedef {{ id: string, name: string, price: number, stock?: number, colour?: string, description?: string }} Product */

/** @type {(tag: string, properties: object, ...children: (Node | string)[]) => HTMLElement} */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** @param {Product} product */
function picture(product) {
  const node = element('div', { className: 'picture', ariaHidden: 'true' });
  node.style.setProperty('--colour', product.colour ?? 'gray');
  return node;
}

/** @param {Product} product */
function price(product) {
  const amount = Number(product.price).toLocaleString('en-US', { style: 'currency', currency: 'USD', useGrouping: false });
  return element('p', { className: 'price' }, amount);
}

/** @param {Product[]} products */
function cataloguePage(products) {
  const cards = products.map((product) =>
    element('a', { href: `/p/${encodeURIComponent(product.id)}` }, picture(product), element('h2', {}, product.name), price(product)));
  return [element('h1', {}, 'Things for making tea'), element('div', { className: 'catalogue' }, ...cards)];
}

/** @param {Product} product */
function productPage(product) {
  document.title = `${product.name} | ${document.title}`;
  const details = element('div', {},
    element('h1', {}, product.name),
    price(product),
    element('p', {}, product.description ?? ''),
    element('p', { className: 'stock' }, product.stock === 0 ? 'Sold out' : 'In stock'));
  return [element('article', {}, picture(product), details)];
}

async function page() {
  if (location.pathname === '/') return cataloguePage((await (await fetch('/api/products')).json()).products);
  const id = location.pathname.match(/^\/p\/([^/]+)$/)?.[1];
  const answer = id ? await fetch(`/api/products/${id}`) : undefined;
  return answer?.ok ? productPage(await answer.json()) : [element('h1', {}, 'There is no such page')];
}

page().then((content) => {
  document.getElementById('app')?.append(
    element('header', {}, element('a', { href: '/' }, 'Leaf and Kettle')),
    element('main', {}, ...content));
});
