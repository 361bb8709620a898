// The admin API, as docs/openapi.json describes it.

/**
 * @typedef {{ field: string, from: string, to: string }} FieldChange
 * @typedef {{ taken_at: string, sources: number,
 *   targets: Record<'all' | 'listed' | 'rendered' | 'current' | 'verified' | 'outdated' | 'failing' | 'held' | 'not_html', number>,
 *   backlog: Record<'trigger' | 'render' | 'rendering' | 'trigger_oldest_seconds' | 'render_oldest_seconds', number>
 * }} Census
 * @typedef {Census & { version: string, origins: string[], paused: boolean, now: string, failing_sources: number,
 *   sites: { name: string, origins: string[], sources: number, failing_sources: number }[],
 *   metered_origins: { advice: string }[], failing_channels: { name: string, failure: string }[],
 *   incidents: { reason: string, since: string, until: string | null, pages: number, examples: string[], prefix: string | null }[],
 *   nodes: { name: string, version: string, roles: string[], leads: string[], started_at: string }[],
 *   pass: { running: boolean, ended_at: string | null, total: number, probed: number, rules_in_doubt: string[] },
 *   walk: { state: string, sitemaps: number, sitemaps_left: number, urls: number, created: number, unlisted: number,
 *     skipped: number, ended_at: string | null, next_at: string | null, outcome: string | null, message: string | null,
 *     warning: string | null, held: { url: string, had: number, lost: number }[] },
 *   invalidations: { id: number, prefix: string, withhold: boolean }[],
 *   recent_changes: { at: string, source: string, url: string | null, pages: number, fields: FieldChange[] }[],
 *   recent_failures: { at: string, url: string, reason: string }[]
 * }} Status
 * @typedef {{ url: string, summary: string, listed: boolean, verified: boolean, rendering: boolean,
 *   awaits_trigger: boolean, next_render_at: string, rendered_at: string | null, requests_per_week: number,
 *   paused: boolean, removal: number | null, unverified_because: string[], findings: Finding[], broken_links: string[],
 *   held: { reason: string, since: string, until: string } | null, timeline: { at: string, step: string, detail: string }[],
 *   last_failure: { at: string, reason: string, attempts: number } | null,
 *   snapshots: { device: string, status: number, location: string | null, bytes: number, changed_at: string }[],
 *   sources: { method: string, url: string, rule: string | null, state: string, probed_at: string | null,
 *     changed_at: string | null, last_change: FieldChange[], masked: string[], shell: boolean, failure: string | null }[]
 * }} Target
 * @typedef {{ kind: string, severity: string, advice: string }} Finding
 * @typedef {{ next: string | null, pages: { url: string, state: string, status: number | null, title: string | null,
 *   rendered_at: string | null, failure: string | null, verified: boolean, unverified_because: string[] }[] }} PageList
 * @typedef {{ at: string, crawler: string, url: string, status: number, answer: string }} Crawl
 * @typedef {{ url: string, requests: number, status: number, at: string }} Requested
 * @typedef {{ days: { day: string, crawler: string, requests: number }[], most_requested: Requested[], unlisted: Requested[] }} Crawlers
 */

export class NeedsToken extends Error {}

export class Refused extends Error {
  /**
   * @param {number} status
   * @param {{ error: string, summary?: string, because?: string }} answer
   */
  constructor(status, { error, summary, because }) {
    super(error);
    this.status = status;
    this.summary = summary;
    this.because = because;
  }
}

/** @type {(error: unknown) => string} */
export const cause = (error) => (error instanceof Refused ? error.message : 'The daemon did not answer.');

let site = sessionStorage.getItem('site') ?? '';

export const chosenSite = () => site;

/** @param {string} name is empty for all sites */
export function useSite(name) {
  site = name;
  sessionStorage.setItem('site', name);
}

/** @param {string} token */
export function useToken(token) {
  sessionStorage.setItem('token', token);
}

/**
 * Paths are relative, so that the page works behind a proxy that adds a prefix.
 * @template T
 * @param {string} path
 * @param {object} [body] makes it a POST
 * @returns {Promise<T>}
 */
export async function call(path, body) {
  const token = sessionStorage.getItem('token');
  // A header holds bytes, and fetch throws for any other character.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token ?? ''));
  const response = await fetch(path, {
    method: body ? 'POST' : 'GET',
    headers: { 'content-type': 'application/json', ...(token ? { authorization: `Bearer ${bytes}` } : {}) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(30_000),
  });
  if (response.status === 401) throw new NeedsToken(token ? 'That token is wrong.' : '');
  const answer = await response.json();
  if (!response.ok) throw new Refused(response.status, answer);
  return answer;
}

/**
 * A GET for the chosen site.
 * @template T
 * @param {string} path
 * @param {Record<string, string>} [query]
 * @returns {Promise<T>}
 */
export function get(path, query = {}) {
  const pairs = Object.entries({ ...query, site }).filter(([, value]) => value);
  return call(`${path}?${pairs.map((pair) => pair.map(encodeURIComponent).join('=')).join('&')}`);
}
