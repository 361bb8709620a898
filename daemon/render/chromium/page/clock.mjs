import { followGetter, followNew } from './hooks.mjs';
/** @import { realTime } from './hooks.mjs' */

/**
 * @typedef {object} Timer
 * @property {number} due In page time.
 * @property {number} delay
 * @property {Function} work
 * @property {unknown[]} args
 * @property {number} depth How many timers in a row set each other.
 * @property {boolean} repeats
 * @property {string} [name] The same for every round of a poll.
 */

/**
 * The page's clock. Page time is real time plus all that was skipped. Timers, animation frames and idle
 * callbacks wait in one list, and run when page time reaches them, whether it flows or skips there. A timer
 * that keeps making requests is a poll. Skipping passes it by, so the origin is not asked more than it would
 * be by a visitor.
 * @param {ReturnType<typeof realTime>} real
 * @param {() => number} changes How many batches of changes the DOM has had.
 */
export function pageClock(real, changes) {
  const FRAME_MS = 16;
  // Frames that change nothing, or take long, come ever more slowly: they are drawing on a canvas.
  const SLOWEST_FRAME_MS = 256;
  const CHEAP_FRAME_MS = 8;
  // As in HTML, the sixth timer in a row waits at least 4 ms.
  const FREE_DEPTH = 5;
  const LEAST_NESTED_MS = 4;
  const IDLE_MS = 50;
  const REQUESTS_BEFORE_POLL = 3;

  const { reportError, eval: evaluate } = window;
  /** @type {Map<number, Timer>} */
  const timers = new Map();
  /** @type {Map<number, FrameRequestCallback>} */
  const frameCallbacks = new Map();
  /** @type {Map<string, number>} In how many rounds each timer made a request. */
  const asking = new Map();
  /** @type {Timer | undefined} The one that runs, or whose promises do. */
  let running;
  let asked = false;
  let skipped = 0;
  let lastId = 0;
  let runs = 0;
  let wakesAt = Infinity;
  let frameTimer = 0;
  let frameGap = FRAME_MS;
  let changesAtFrame = -1;

  const now = () => real.now() + skipped;
  /** @param {Timer} timer */
  const nameOf = (timer) => (timer.name ??= `${timer.delay} ${Function.prototype.toString.call(timer.work)}`);
  /** @param {Timer} timer */
  const isPoll = (timer) => asking.size > 0 && (asking.get(nameOf(timer)) ?? 0) >= REQUESTS_BEFORE_POLL;

  /** @param {boolean} withPolls */
  function earliest(withPolls) {
    /** @type {[number, Timer] | undefined} */
    let first;
    for (const entry of timers) {
      if ((!first || entry[1].due < first[1].due) && (withPolls || !isPoll(entry[1]))) first = entry;
    }
    return first;
  }

  /** @param {number} due */
  function wakeBy(due) {
    const time = due - skipped;
    if (time >= wakesAt) return;
    wakesAt = time;
    const wake = () => {
      if (wakesAt !== time) return;
      wakesAt = Infinity;
      const first = earliest(true);
      if (first && first[1].due <= now()) run(...first);
      else if (first) wakeBy(first[1].due);
    };
    real.post(wake, { delay: Math.max(0, Math.ceil(time - real.now())) });
  }

  /**
   * @param {Function} work
   * @param {unknown[]} args
   */
  function attempt(work, args) {
    try {
      Reflect.apply(work, window, args);
    } catch (error) {
      reportError(error);
    }
  }

  /**
   * @param {number} id
   * @param {Timer} timer
   */
  function run(id, timer) {
    if (timer.repeats) timer.due = now() + Math.max(timer.delay, LEAST_NESTED_MS);
    else timers.delete(id);
    runs++;
    running = timer;
    asked = false;
    real.post(() => (running = undefined), { priority: 'user-blocking' });
    attempt(timer.work, timer.args);
    wakeBy(earliest(true)?.[1].due ?? Infinity);
  }

  /**
   * @param {unknown} handler
   * @param {unknown} wanted
   * @param {unknown[]} args
   */
  function add(handler, wanted, args, repeats = false) {
    const work = typeof handler === 'function' ? handler : () => evaluate(String(handler));
    const depth = (running?.depth ?? 0) + 1;
    const delay = Math.max(Number(wanted) | 0, depth > FREE_DEPTH ? LEAST_NESTED_MS : 0);
    const due = now() + delay;
    timers.set(++lastId, { due, delay, work, args, depth, repeats });
    wakeBy(due);
    return lastId;
  }

  function runFrame() {
    timers.delete(frameTimer);
    const changed = changesAtFrame !== changes();
    changesAtFrame = changes();
    // Styles are brought up to date, as between real frames, or transitions would never start.
    if (changed) document.getAnimations();
    const began = now();
    for (const [id, callback] of [...frameCallbacks]) {
      if (frameCallbacks.delete(id)) attempt(callback, [began]);
    }
    const lively = changed && now() - began < CHEAP_FRAME_MS;
    frameGap = lively || frameCallbacks.size === 0 ? FRAME_MS : Math.min(2 * frameGap, SLOWEST_FRAME_MS);
    frameTimer = frameCallbacks.size > 0 ? add(runFrame, frameGap, []) : 0;
  }

  /** @param {unknown} id */
  const clear = (id) => void timers.delete(Number(id));
  Object.assign(window, {
    /** @type {(work: unknown, delay: unknown, ...args: unknown[]) => number} */
    setTimeout: (work, delay, ...args) => add(work, delay, args),
    /** @type {(work: unknown, delay: unknown, ...args: unknown[]) => number} */
    setInterval: (work, delay, ...args) => add(work, delay, args, true),
    clearTimeout: clear,
    clearInterval: clear,
    /** @param {FrameRequestCallback} callback */
    requestAnimationFrame(callback) {
      frameTimer ||= add(runFrame, FRAME_MS, []);
      frameCallbacks.set(++lastId, callback);
      return lastId;
    },
    /** @param {number} id */
    cancelAnimationFrame: (id) => void frameCallbacks.delete(id),
    /** @param {IdleRequestCallback} callback */
    requestIdleCallback(callback) {
      const work = () => {
        const end = now() + IDLE_MS;
        callback({ didTimeout: false, timeRemaining: () => Math.max(0, end - now()) });
      };
      return add(work, (running?.depth ?? 0) > FREE_DEPTH ? IDLE_MS : 1, []);
    },
    cancelIdleCallback: clear,
  });
  const { scheduler } = /** @type {any} */ (window);
  /** @type {(work: () => void, options?: {delay?: number}) => unknown} */
  scheduler.postTask = (work, options) => {
    if (!options?.delay) return real.post(work, options);
    const due = new Promise((resolve) => add(resolve, options.delay, []));
    return due.then(() => real.post(work, { ...options, delay: 0 }));
  };

  performance.now = now;
  const wallTime = Date.now;
  Date.now = () => wallTime() + Math.floor(skipped);
  followNew('Date', { before: (args) => (args.length > 0 ? args : [wallTime() + Math.floor(skipped)]) });
  // Vue 2 ignores an event that seems older than its listener.
  followGetter(Event.prototype, 'timeStamp', (_, time) => time + skipped);

  return {
    now,
    runFrame,
    skipped: () => skipped,
    runs: () => runs,
    hasTimers: () => timers.size > 0,
    runningDelay: () => running?.delay ?? 0,
    /** How long until the next timer that is not a poll. */
    nextIn: () => Math.max(0, (earliest(false)?.[1].due ?? Infinity) - now()),

    /** Goes to that timer, and runs it. */
    skip() {
      const first = earliest(false);
      if (!first) return;
      const gap = Math.max(0, first[1].due - now());
      skipped += gap;
      for (const timer of timers.values()) if (isPoll(timer)) timer.due += gap;
      run(...first);
    },

    /** Notes that the page makes a request. False if that is a round of a poll. */
    noteRequest() {
      if (!running || running.work === runFrame) return true;
      const poll = isPoll(running);
      if (!asked) asking.set(nameOf(running), (asking.get(nameOf(running)) ?? 0) + 1);
      asked = true;
      return !poll;
    },
  };
}
