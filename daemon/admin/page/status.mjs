// The overview, and the loop that keeps the page up to date.
import { call, NeedsToken, useToken } from './api.mjs';
import { chart } from './chart.mjs';
import { brief, byId, changes, count, facts, make, span, table, targetLink, update, when } from './show.mjs';
import { showTarget } from './target.mjs';

/** @typedef {import('./api.mjs').Status} Status */
/** @typedef {import('./api.mjs').Census} Census */

// The daemon keeps a census a minute. Those seen here in between are added, up to this many.
const MAX_POINTS = 2000;
/** @type {Census[]} */
let history = [];
let origin = '';

/** @type {(id: string) => string} */
const typed = (id) => /** @type {HTMLInputElement} */ (byId(id)).value.trim();

/** @param {Status} status */
function figures({ targets, backlog, sources }) {
  const share = targets.all ? `${Math.floor((1000 * targets.current) / targets.all) / 10}%` : '–';
  const oldest = Math.max(backlog.trigger_oldest_seconds, backlog.render_oldest_seconds);
  return [
    ['Current', share, `${count(targets.current)} of ${count(targets.all)} pages`],
    ['Verified', count(targets.verified), `by ${count(sources)} sources`],
    ['Outdated', count(targets.outdated), 'known to have changed'],
    ['Backlog', count(backlog.trigger + backlog.render), oldest ? `oldest ${brief(oldest)}` : 'no wait'],
    ['Failing', count(targets.failing), 'at their last render'],
  ].map(([name, value, note]) => make('div', { class: 'card' }, name, make('b', {}, value), make('small', {}, note)));
}

/** @param {Status} status */
function progress({ walk, pass, targets }) {
  /** @type {(done: number, total: number, unit: string) => HTMLElement} */
  const bar = (done, total, unit) =>
    span(`${count(done)} of ${count(Math.max(done, total))} ${unit}`, make('progress', { value: done, max: total || 1 }));
  const found = `${count(walk.urls)} URLs, ${count(walk.created)} new, ${count(walk.unlisted)} unlisted, ${count(walk.skipped)} skipped`;
  const lastWalk = walk.outcome ? span(`Ended ${walk.outcome} `, when(walk.ended_at), ', next ', when(walk.next_at)) : 'None yet';
  const lastPass = pass.ended_at ? span('Ended ', when(pass.ended_at), `, ${count(pass.probed)} probed`) : 'None yet';
  return facts({
    Rendered: bar(targets.rendered, targets.all, 'pages'),
    Walk: span(walk.state === 'walking' ? bar(walk.sitemaps, walk.sitemaps + walk.sitemaps_left, 'sitemaps') : lastWalk,
      make('div', { class: 'quiet' }, found)),
    Pass: pass.running ? bar(pass.probed, pass.total, 'sources') : lastPass,
  });
}

/** @param {Status} status */
function notices({ paused, walk, pass, invalidations }) {
  return [
    paused && 'Rendering is paused. `prerenderd resume` goes on.',
    walk.message && `The last walk: ${walk.message}`,
    walk.warning,
    ...walk.held.map(({ url, had, lost }) => `${url} lost ${count(lost)} of ${count(had)} URLs. They stay listed for now.`),
    ...pass.rules_in_doubt.map((rule) => `The canary of rule ${rule} has tripped. Its pages are probed before they are served.`),
    ...invalidations.slice(-5).map(({ id, prefix, withhold }) => `Invalidation ${id} ${withhold ? 'withholds' : 'outdates'} ${prefix}`),
  ].flatMap((text) => (text ? [text] : []));
}

/** @param {Status} status */
function showOverview(status) {
  update(byId('site'), status.origins.join(', '));
  update(byId('figures'), ...figures(status));
  update(byId('freshness'), ...chart(history, [
    { name: 'all', colour: 'quiet', value: ({ targets }) => targets.all },
    { name: 'current', colour: 'good', value: ({ targets }) => targets.current },
    { name: 'outdated', colour: 'warn', value: ({ targets }) => targets.outdated },
  ]));
  update(byId('backlog'), ...chart(history, [
    { name: 'awaiting a trigger', colour: 'warn', value: ({ backlog }) => backlog.trigger },
    { name: 'awaiting a renderer', colour: 'accent', value: ({ backlog }) => backlog.render },
    { name: 'rendering', colour: 'good', value: ({ backlog }) => backlog.rendering },
  ]));
  update(byId('progress'), progress(status));
  update(byId('nodes'), table(['Name', 'Roles', 'Leads', 'Started'], status.nodes.map((node) =>
    [span(node.name, make('div', { class: 'quiet' }, node.version)), node.roles.join(', '), node.leads.join(', '), when(node.started_at)]), 'None'));
  update(byId('changes'), table(['When', 'Page', 'Change'], status.recent_changes.map(({ at, url, source, fields }) =>
    [when(at), url ? targetLink(url) : source, changes(fields)]), 'None yet'));
  update(byId('failures'), table(['When', 'Page', 'Reason'], status.recent_failures.map(({ at, url, reason }) =>
    [when(at), targetLink(url), reason]), 'None'));
}

async function load() {
  /** @type {string[]} */
  let messages;
  try {
    if (history.length === 0 || history.length > MAX_POINTS) {
      history = /** @type {{ history: Census[] }} */ (await call('v1/history')).history;
    }
    const status = /** @type {Status} */ (await call('v1/status'));
    const { taken_at, targets, backlog, sources } = status;
    if (taken_at > (history.at(-1)?.taken_at ?? '')) history.push({ taken_at, targets, backlog, sources });
    [origin] = status.origins;
    byId('login').hidden = true;
    byId('overview').hidden = false;
    showOverview(status);
    messages = notices(status);
    await showTarget(decodeURIComponent(location.hash.slice(1)));
  } catch (error) {
    byId('login').hidden = !(error instanceof NeedsToken);
    messages = [error instanceof NeedsToken ? error.message : `These figures are not up to date. ${error}`];
  }
  update(byId('notices'), ...messages.filter(Boolean).map((text) => make('div', { class: 'notice' }, text)));
}

byId('ask').addEventListener('submit', (event) => {
  event.preventDefault();
  location.hash = encodeURIComponent(typed('url').startsWith('/') ? origin + typed('url') : typed('url'));
});
byId('login').addEventListener('submit', (event) => {
  event.preventDefault();
  useToken(typed('token'));
  load();
});
addEventListener('hashchange', () => {
  scrollTo(0, 0);
  load();
});

for (;;) {
  if (!document.hidden) await load();
  await new Promise((resolve) => setTimeout(resolve, 2000));
}
