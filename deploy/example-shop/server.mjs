// A client-rendered shop to try prerenderd on: node server.mjs [--port N] [--products FILE]
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { parseArgs } from 'node:util';

/** @typedef {{ status: number, type: string, body: string | Buffer }} Reply */

const { values: options } = parseArgs({ options: { port: { type: 'string' }, products: { type: 'string' } } });
const productsFile = options.products ?? new URL('products.json', import.meta.url);
let origin = '';
let lastProblem = '';

/** @returns {Record<string, object>} */
function readProducts() {
  const parsed = JSON.parse(readFileSync(productsFile, 'utf8'));
  const isObject = (/** @type {unknown} */ value) => value instanceof Object && !Array.isArray(value);
  if (!isObject(parsed) || !Object.values(parsed).every(isObject)) throw new Error('it must map ids to products');
  return parsed;
}

let products = readProducts();

// An editor may be halfway through saving, so a broken file leaves the last good products on sale.
function refreshProducts() {
  try {
    products = readProducts();
    lastProblem = '';
  } catch (error) {
    if (lastProblem !== String(error)) console.error(`The shop keeps its last products. ${productsFile}: ${error}`);
    lastProblem = String(error);
  }
}

/** @type {(name: string, type: string, status?: number) => Reply} */
const file = (name, type, status = 200) => ({ status, type, body: readFileSync(new URL(`public/${name}`, import.meta.url)) });

/** @type {(value: object, status?: number) => Reply} */
const json = (value, status = 200) => ({
  status,
  type: 'application/json',
  body: JSON.stringify({ ...value, generated_at: new Date().toISOString() }),
});

function sitemap() {
  const paths = ['/', ...Object.keys(products).map((id) => `/p/${encodeURIComponent(id)}`)];
  return `<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
${paths.map((path) => `  <url><loc>${origin}${path}</loc></url>`).join('\n')}
</urlset>
`;
}

/** @type {(path: string) => Reply} */
function answer(path) {
  const id = Object.keys(products).find((key) => path.endsWith(`/${encodeURIComponent(key)}`));
  const folder = path.slice(0, path.lastIndexOf('/'));
  if (path === '/' || (folder === '/p' && id)) return file('index.html', 'text/html');
  if (path === '/app.js') return file('app.js', 'text/javascript');
  if (path === '/app.css') return file('app.css', 'text/css');
  if (path === '/robots.txt') return { status: 200, type: 'text/plain', body: `Sitemap: ${origin}/sitemap.xml\n` };
  if (path === '/sitemap.xml') return { status: 200, type: 'application/xml', body: sitemap() };
  if (path === '/api/products') return json({ products: Object.entries(products).map(([id, product]) => ({ ...product, id })) });
  if (folder === '/api/products') return id ? json({ ...products[id], id }) : json({ error: 'no such product' }, 404);
  return file('index.html', 'text/html', 404);
}

const server = createServer((request, response) => {
  refreshProducts();
  const { status, type, body } = answer((request.url ?? '/').split('?')[0]);
  response.writeHead(status, { 'content-type': `${type}; charset=utf-8`, 'cache-control': 'no-cache' }).end(body);
});
server.on('error', (error) => {
  console.error(`The shop cannot listen: ${error.message}`);
  process.exit(1);
});
server.listen(Number(options.port ?? 8080), '127.0.0.1', () => {
  origin = `http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`;
  console.log(origin);
});
