// A line chart of censuses over time.
import { count, fill, make } from './show.mjs';

/** @typedef {import('./api.mjs').Census} Census */
/** @typedef {{ name: string, colour: string, value: (census: Census) => number }} Series */

const [HEIGHT, LEFT, TOP, BOTTOM] = [160, 44, 8, 140];

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => Element} */
function draw(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  fill(element, attributes, children);
  return element;
}

/**
 * The top of the axis: round, and with a whole half.
 * @param {number} most
 */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return Math.max(Math.ceil(most / unit / 2), 1) * 2 * unit;
}

/**
 * It is drawn at its real width, so that labels keep their size on a phone.
 * @type {(width: number, history: Census[], series: Series[]) => Element[]}
 */
export function chart(width, history, series) {
  if (width === 0 || history.length === 0) return [];
  const right = width - 4;
  const times = history.map((census) => Date.parse(census.taken_at));
  const end = times[times.length - 1];
  const start = Math.min(times[0], end - 60_000);
  const top = ceiling(Math.max(...series.flatMap(({ value }) => history.map(value))));
  const x = (/** @type {number} */ time) => LEFT + ((right - LEFT) * (time - start)) / (end - start);
  const y = (/** @type {number} */ value) => BOTTOM - ((BOTTOM - TOP) * value) / top;

  const grid = [0, top / 2, top].flatMap((value) => [
    draw('line', { x1: LEFT, x2: right, y1: y(value), y2: y(value) }),
    draw('text', { x: LEFT - 6, y: y(value) + 4, 'text-anchor': 'end' }, value.toLocaleString('en', { notation: 'compact' })),
  ]);
  const clock = Object.entries({ start, middle: (start + end) / 2, end }).map(([anchor, time]) =>
    draw('text', { x: x(time), y: HEIGHT - 4, 'text-anchor': anchor },
      new Date(time).toLocaleTimeString('en-GB', { timeStyle: end - start < 600_000 ? 'medium' : 'short' })));
  const lines = series.map(({ colour, value }) =>
    draw('polyline', { class: colour, points: history.map((census, i) => `${x(times[i])},${y(value(census))}`).join(' ') }));
  const legend = series.map(({ name, colour, value }) =>
    make('span', { class: `legend ${colour}` }, `● ${name} ${count(value(history[history.length - 1]))}`));

  const label = `${series.map(({ name }) => name).join(', ')} over time`;
  return [draw('svg', { viewBox: `0 0 ${width} ${HEIGHT}`, role: 'img', 'aria-label': label }, ...grid, ...clock, ...lines), ...legend];
}
