// The panel that explains one URL.
import { call, cause, Refused } from './api.mjs';
import { byId, changes, count, facts, make, note, span, table, targetLink, update, when } from './show.mjs';

/** @typedef {import('./api.mjs').Target} Target */

const title = make('h2');
const outcome = make('span', { class: 'quiet', role: 'status' });
const refresh = make('button', { id: 'refresh' }, 'Render again');
const close = make('a', {}, 'Close');
const details = make('div');
const snapshots = make('div', { id: 'snapshots' });
byId('target').append(make('div', { class: 'actions' }, title, outcome, refresh, close), details, snapshots);

let shownUrl = '';
let shownSnapshots = '';
/** @type {Target | undefined} */
let shown;
/** @type {{ rendered?: string | null, failed?: string } | null} what the page was when a render was asked for */
let awaited = null;

refresh.addEventListener('click', async () => {
  const url = shownUrl;
  const before = { rendered: shown?.rendered_at ?? null, failed: shown?.last_failure?.at };
  const refusal = await call('v1/refresh', { urls: [url] }).then(() => '', cause);
  if (url !== shownUrl) return;
  outcome.textContent = refusal || 'Queued';
  awaited = refusal ? null : before;
});

/** @param {Target} target */
function followRender({ rendered_at, last_failure, held, rendering, paused }) {
  if (!awaited) return;
  const failed = last_failure && last_failure.at !== awaited.failed;
  const ended = failed ? `Failed: ${last_failure.reason}` : rendered_at !== awaited.rendered && 'Rendered';
  const waiting = paused ? 'Queued, but rendering is paused' : held ? `Held: ${held.reason}` : 'Queued';
  outcome.textContent = ended || (rendering ? 'Rendering' : waiting);
  if (ended) awaited = null;
}

/** @param {Target} target */
function describe(target) {
  const { last_failure: failure, held } = target;
  const waiting = target.awaits_trigger ? 'When the trigger queue reaches it, or a crawler asks' : when(target.next_render_at);
  return [
    facts({
      Answer: make('b', {}, target.summary),
      Listed: target.listed ? 'Yes' : 'No, in no sitemap',
      Verified: span(target.verified ? 'Yes, probes watch all that it reads' : 'No, so a change may go unseen until its next render',
        ...target.unverified_because.map((why) => note(why))),
      ...(held && { Held: span('Starting ', when(held.since), `, as ${held.reason}. It is believed `, when(held.until), ' at the latest.') }),
      'Last render': when(target.rendered_at),
      'Next render': target.removal ? 'None' : target.rendering ? 'Under way' : waiting,
      'Last failure': failure ? span(when(failure.at), `, attempt ${failure.attempts}: ${failure.reason}`) : 'None',
      'Requests a week': count(target.requests_per_week),
      Findings: target.findings.length === 0 ? 'None' : span(...target.findings.map(({ advice }) => make('div', {}, advice)),
        ...target.broken_links.map((url) => note('Gone: ', targetLink(url)))),
    }),
    make('h3', {}, 'Timeline'),
    table(['When', 'Step', 'Detail'], target.timeline, ({ at, step, detail }) => [when(at), step, detail], 'Nothing lately.'),
    make('h3', {}, 'Sources'),
    table(['Request', 'From', 'State', 'Probed', 'Last change'], target.sources, (source) => [
      span(`${source.method} ${source.url}`, note(source.masked.length ? `Masked as noise: ${source.masked.join(', ')}` : '')),
      source.rule ? `rule ${source.rule}` : source.shell ? 'shell sample' : 'learned',
      span(make('span', { class: `word ${source.state === 'ok' ? 'good' : 'warn'}` }, source.state), note(source.failure ?? '')),
      when(source.probed_at),
      span(when(source.changed_at), changes(source.last_change)),
    ], 'None. The page is rendered on its interval.'),
    make('h3', {}, target.snapshots.length ? 'Snapshots' : 'No snapshot'),
  ];
}

/** @type {(url: string, snapshot: Target['snapshots'][0]) => HTMLElement} */
function snapshotView(url, { device, status, location, bytes, changed_at }) {
  const source = make('pre');
  const view = make('details', {}, make('summary', {}, `${device}: status ${status}${location ? ` to ${location}` : ''}, ${count(bytes)} bytes, changed at ${changed_at}`), source);
  view.addEventListener('toggle', async () => {
    /** @type {Promise<{ html: string }>} */
    const stored = call(`v1/snapshots?device=${device}&url=${encodeURIComponent(url)}`);
    source.textContent = await stored.then(({ html }) => html, cause);
  }, { once: true });
  return view;
}

/**
 * @param {string} url hides the panel if it is empty
 * @param {string} back is the address that closes it
 */
export async function showTarget(url, back) {
  byId('target').hidden = !url;
  close.setAttribute('href', back);
  if (url !== shownUrl) {
    [shownUrl, shownSnapshots, shown, awaited] = [url, '', undefined, null];
    for (const part of [outcome, details, snapshots]) part.replaceChildren();
    update(title, url);
    refresh.hidden = true;
  }
  if (!url) return;
  /** @type {Promise<Target>} */
  const asked = call(`v1/targets?url=${encodeURIComponent(url)}`);
  const target = await asked.catch((error) => {
    if (url !== shownUrl || !(error instanceof Refused)) return;
    update(details, facts({ Answer: make('b', {}, error.summary ?? 'None can be given.'), Why: error.message }));
    snapshots.replaceChildren();
    shownSnapshots = '';
    // Only a URL that could become a target can be rendered.
    refresh.hidden = error.because !== 'unknown';
  });
  if (url !== shownUrl || !target) return;

  shown = target;
  refresh.hidden = target.removal !== null;
  followRender(target);
  update(title, target.url);
  update(details, ...describe(target));
  // An open snapshot stays open until it changes.
  const version = JSON.stringify(target.snapshots);
  if (version === shownSnapshots) return;
  shownSnapshots = version;
  snapshots.replaceChildren(...target.snapshots.map((snapshot) => snapshotView(url, snapshot)));
}
