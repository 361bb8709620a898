// The admin API, as docs/openapi.json describes it.

/**
 * @typedef {{ field: string, from: string, to: string }} FieldChange
 * @typedef {{ taken_at: string, sources: number,
 *   targets: Record<'all' | 'listed' | 'rendered' | 'current' | 'verified' | 'outdated' | 'failing', number>,
 *   backlog: Record<'trigger' | 'render' | 'rendering' | 'trigger_oldest_seconds' | 'render_oldest_seconds', number>
 * }} Census
 * @typedef {Census & { version: string, origins: string[], paused: boolean,
 *   nodes: { name: string, version: string, roles: string[], leads: string[], started_at: string }[],
 *   pass: { running: boolean, ended_at: string | null, total: number, probed: number, rules_in_doubt: string[] },
 *   walk: { state: string, sitemaps: number, sitemaps_left: number, urls: number, created: number, unlisted: number,
 *     skipped: number, ended_at: string | null, next_at: string | null, outcome: string | null, message: string | null,
 *     warning: string | null, held: { url: string, had: number, lost: number }[] },
 *   invalidations: { id: number, prefix: string, withhold: boolean }[],
 *   recent_changes: { at: string, source: string, url: string | null, fields: FieldChange[] }[],
 *   recent_failures: { at: string, url: string, reason: string }[]
 * }} Status
 * @typedef {{ url: string, summary: string, listed: boolean, verified: boolean, rendering: boolean,
 *   awaits_trigger: boolean, next_render_at: string, rendered_at: string | null, requests_per_week: number,
 *   last_failure: { at: string, reason: string, attempts: number } | null,
 *   snapshots: { device: string, status: number, bytes: number, changed_at: string }[],
 *   sources: { method: string, url: string, rule: string | null, state: string, probed_at: string | null,
 *     changed_at: string | null, last_change: FieldChange[], masked: string[], shell: boolean, failure: string | null }[]
 * }} Target
 */

export class NeedsToken extends Error {}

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
  const response = await fetch(path, {
    method: body ? 'POST' : 'GET',
    headers: { 'content-type': 'application/json', ...(token ? { authorization: `Bearer ${token}` } : {}) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
  });
  if (response.status === 401) throw new NeedsToken(token ? 'That token is wrong.' : '');
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
