// The loop that keeps the page up to date, and what the reader can do. The address holds either a view with its
// filters, as "#view=pages&state=held", or a URL to explain.
import { call, cause, chosenSite, get, NeedsToken, Refused, useSite, useToken } from './api.mjs';
import { showOverview, showVerdict } from './overview.mjs';
import { brief, byId, make, setClock, update } from './show.mjs';
import { showTarget } from './target.mjs';
import { views } from './views.mjs';

/** @typedef {import('./api.mjs').Status} Status */
/** @typedef {import('./api.mjs').Census} Census */

// The daemon keeps a census a minute. Those seen here in between are added, up to this many.
const MAX_POINTS = 2000;
const PATIENCE_MS = 4000;
// A view is asked for again no sooner than this many times what it took, which spares a large database.
const REST = 20;

const sites = /** @type {HTMLSelectElement} */ (byId('site'));
const filter = /** @type {HTMLFormElement} */ (byId('filter'));

/** @type {Census[]} */
let history = [];
/** @type {string[]} */
let origins = [];
let viewHash = '#view=overview';
let shownView = { key: '', until: 0 };
const contact = { heardAt: performance.now(), askedAt: Infinity, trouble: '' };

/** @type {(id: string) => string} */
const typed = (id) => /** @type {HTMLInputElement} */ (byId(id)).value.trim();
const viewQuery = () => Object.fromEntries(new URLSearchParams(viewHash.slice(1)));

function explainedUrl() {
  const hash = location.hash.slice(1);
  try {
    return hash.startsWith('view=') ? '' : decodeURIComponent(hash);
  } catch {
    return hash;
  }
}

// It runs on a timer of its own, because a frozen daemon leaves a call hanging.
function showContact() {
  const now = performance.now();
  const trouble = contact.trouble || (now - contact.askedAt > PATIENCE_MS ? 'Not answering' : '');
  byId('silence').hidden = !trouble;
  byId('content').classList.toggle('old', Boolean(trouble));
  if (trouble) byId('verdict').replaceChildren();
  update(byId('silence'), trouble && `${trouble}, last heard ${brief((now - contact.heardAt) / 1000)} ago`);
}

function followAddress() {
  if (location.hash.startsWith('#view=')) viewHash = location.hash;
  const query = viewQuery();
  const view = views.has(query.view) ? query.view : 'overview';
  for (const name of ['overview', ...views.keys()]) byId(name).hidden = name !== view;
  for (const tab of document.querySelectorAll('nav a')) tab.ariaCurrent = tab.getAttribute('href') === `#view=${view}` ? 'page' : null;
  for (const field of filter.querySelectorAll('input, select')) {
    const input = /** @type {HTMLInputElement} */ (field);
    input.value = query[input.name] ?? '';
  }
}

async function loadView() {
  const query = viewQuery();
  const view = views.get(query.view);
  const key = sites.value + viewHash;
  const began = performance.now();
  if (!view || (key === shownView.key && began < shownView.until)) return;
  const place = byId(`${query.view}-view`);
  if (key !== shownView.key) update(place, make('p', { class: 'quiet' }, 'Loading'));
  const asked = { key, until: Infinity };
  shownView = asked;
  const content = await view(query).catch((error) => [make('p', { class: 'bad' }, cause(error))]);
  asked.until = began + Math.min(REST * (performance.now() - began), 60_000);
  if (asked === shownView) update(place, ...content);
}

/** @param {Status} status */
async function showStatus(status) {
  setClock(status.now);
  origins = status.origins;
  if (history.length === 0 || history.length > MAX_POINTS) {
    history = /** @type {{ history: Census[] }} */ (await call('v1/history')).history
      .map((census) => ({ ...census, targets: { ...census.targets, not_html: census.targets.not_html ?? 0 } }));
  }
  const { taken_at, targets, backlog, sources } = status;
  if (!sites.value && taken_at > (history.at(-1)?.taken_at ?? '')) history.push({ taken_at, targets, backlog, sources });
  byId('login').hidden = true;
  byId('content').hidden = false;
  sites.hidden = status.sites.length < 2 && !sites.value;
  update(sites, make('option', { value: '' }, 'All sites'), ...status.sites.map(({ name }) => make('option', { 'data-key': name }, name)));
  update(byId('origins'), origins.length > 3 ? `${origins.length} origins` : origins.join(', '));
  for (const label of document.querySelectorAll('.whole')) update(label, sites.value && ' of all sites');
  showVerdict(status);
  showOverview(status, history);
}

async function load() {
  contact.askedAt = Math.min(contact.askedAt, performance.now());
  const site = sites.value;
  try {
    /** @type {Status} */
    const status = await get('v1/status');
    Object.assign(contact, { heardAt: performance.now(), askedAt: Infinity, trouble: '' });
    if (site !== sites.value) return;
    await showStatus(status);
    loadView();
    showTarget(explainedUrl(), viewHash);
  } catch (error) {
    contact.askedAt = Infinity;
    contact.trouble = error instanceof Refused ? `Not up to date (${error.message})` : 'Not answering';
    if (error instanceof Refused && error.status === 404) {
      sites.value = '';
      useSite('');
    }
    if (error instanceof NeedsToken) {
      Object.assign(contact, { heardAt: performance.now(), trouble: '' });
      byId('login').hidden = false;
      byId('content').hidden = true;
      update(byId('wrong'), error.message);
    }
  }
  showContact();
}

/**
 * A bare path means the first origin that has such a page, or that excludes or has removed it.
 * @param {string} text
 */
async function whole(text) {
  if (!text.startsWith('/')) return text;
  for (const origin of origins.length > 1 ? origins : []) {
    const known = await call(`v1/targets?url=${encodeURIComponent(origin + text)}`)
      .catch((error) => error instanceof Refused && ['removed', 'excluded'].includes(error.because ?? ''));
    if (known) return origin + text;
  }
  return (origins[0] ?? '') + text;
}

byId('ask').addEventListener('submit', async (event) => {
  event.preventDefault();
  location.hash = encodeURIComponent(await whole(typed('url')));
});
byId('login').addEventListener('submit', (event) => {
  event.preventDefault();
  useToken(typed('token'));
  load();
});
filter.addEventListener('submit', (event) => {
  event.preventDefault();
  const query = new URLSearchParams({ ...viewQuery(), view: 'pages' });
  query.delete('after');
  for (const [name, value] of new FormData(filter)) query.set(name, String(value).trim());
  location.hash = query.toString();
});
filter.querySelector('select')?.addEventListener('change', () => filter.requestSubmit());
sites.addEventListener('change', () => {
  useSite(sites.value);
  load();
});
byId('notices').addEventListener('click', async ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  target.textContent = await call('v1/accept', { prefix: target.dataset.accept }).then(() => 'Accepted', cause);
});
addEventListener('hashchange', () => {
  followAddress();
  if (explainedUrl()) scrollTo(0, 0);
  showTarget(explainedUrl(), viewHash);
  load();
});

if (chosenSite()) sites.append(make('option', { 'data-key': chosenSite() }, chosenSite()));
sites.value = chosenSite();
followAddress();
setInterval(showContact, 1000);
for (;;) {
  if (!document.hidden) await load();
  await new Promise((resolve) => setTimeout(resolve, 2000));
}
