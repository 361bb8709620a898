// The panel that explains one URL.
import { call } from './api.mjs';
import { byId, changes, count, facts, make, span, table, update, when } from './show.mjs';

/** @typedef {import('./api.mjs').Target} Target */

const title = make('h2');
const outcome = make('span', { class: 'quiet', role: 'status' });
const refresh = make('button', { id: 'refresh' }, 'Render again');
const details = make('div');
const snapshots = make('div', { id: 'snapshots' });
byId('target').append(make('div', { class: 'actions' }, title, outcome, refresh, make('a', { href: '#' }, 'Close')), details, snapshots);

let shownUrl = '';
let shownSnapshots = '';

/** @type {(error: unknown) => string} */
const cause = (error) => (error instanceof Error ? error.message : String(error));

refresh.addEventListener('click', async () => {
  outcome.textContent = await call('v1/refresh', { urls: [shownUrl] }).then(() => 'Queued', cause);
});

/** @param {Target} target */
function describe(target) {
  const failure = target.last_failure;
  const waiting = target.awaits_trigger ? 'When the trigger queue reaches it, or a crawler asks' : when(target.next_render_at);
  return [
    facts({
      Answer: target.summary,
      Listed: target.listed ? 'Yes' : 'No, in no sitemap',
      Verified: target.verified ? 'Yes, all its sources are probed' : 'No',
      'Last render': when(target.rendered_at),
      'Next render': target.rendering ? 'Under way' : waiting,
      'Last failure': failure ? span(when(failure.at), `, attempt ${failure.attempts}: ${failure.reason}`) : 'None',
      'Requests a week': count(target.requests_per_week),
    }),
    make('h3', {}, 'Sources'),
    table(['Request', 'From', 'State', 'Probed', 'Last change'], target.sources.map((source) => [
      span(`${source.method} ${source.url}`,
        make('div', { class: 'quiet' }, source.masked.length ? `Masked as noise: ${source.masked.join(', ')}` : '')),
      source.rule ? `rule ${source.rule}` : source.shell ? 'shell sample' : 'learned',
      span(make('span', { class: `word ${source.state === 'ok' ? 'good' : 'warn'}` }, source.state),
        make('div', { class: 'quiet' }, source.failure ?? '')),
      when(source.probed_at),
      span(when(source.changed_at), changes(source.last_change)),
    ]), 'None. The page is rendered on its interval.'),
    make('h3', {}, target.snapshots.length ? 'Snapshots' : 'No snapshot'),
  ];
}

/** @type {(url: string, snapshot: Target['snapshots'][0]) => HTMLElement} */
function snapshotView(url, { device, status, bytes, changed_at }) {
  const source = make('pre');
  const view = make('details', {}, make('summary', {}, `${device}: status ${status}, ${count(bytes)} bytes, changed at ${changed_at}`), source);
  view.addEventListener('toggle', async () => {
    /** @type {Promise<{ html: string }>} */
    const stored = call(`v1/snapshots?device=${device}&url=${encodeURIComponent(url)}`);
    source.textContent = await stored.then(({ html }) => html, cause);
  }, { once: true });
  return view;
}

/** @param {string} url hides the panel if it is empty */
export async function showTarget(url) {
  byId('target').hidden = !url;
  if (url !== shownUrl) outcome.textContent = '';
  shownUrl = url;
  if (!url) return;
  /** @type {Promise<Target>} */
  const asked = call(`v1/targets?url=${encodeURIComponent(url)}`);
  const target = await asked.catch(cause);
  if (url !== shownUrl) return;

  const known = typeof target !== 'string';
  update(title, known ? target.url : url);
  update(details, ...(known ? describe(target) : [make('p', { class: 'bad' }, target)]));
  // An open snapshot stays open until it changes.
  const version = known ? JSON.stringify([url, target.snapshots]) : '';
  if (version === shownSnapshots) return;
  shownSnapshots = version;
  snapshots.replaceChildren(...(known ? target.snapshots.map((snapshot) => snapshotView(url, snapshot)) : []));
}
