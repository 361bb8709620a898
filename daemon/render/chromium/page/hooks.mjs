/**
 * Calls `after` each time a method has run. What `after` returns, if anything, replaces the result.
 * @param {any} owner
 * @param {string} name
 * @param {(self: any, args: any[], result: any) => unknown} after
 */
export function follow(owner, name, after) {
  if (!owner?.[name]) return;
  owner[name] = new Proxy(owner[name], {
    apply(method, self, args) {
      const result = Reflect.apply(method, self, args);
      return after(self, args, result) ?? result;
    },
  });
}

/**
 * The same for each read of a property, if the browser has it.
 * @param {any} owner
 * @param {string} name
 * @param {(self: any, value: any) => unknown} after
 */
export function followGetter(owner, name, after) {
  const property = Object.getOwnPropertyDescriptor(owner, name);
  if (!property) return;
  follow(property, 'get', (self, _, value) => after(self, value));
  Object.defineProperty(owner, name, property);
}

/**
 * Calls `before` ahead of each `new` of a global class, to choose its arguments, and `after` with the object.
 * @param {string} name
 * @param {{before?: (args: any[]) => any[], after?: (made: any, args: any[]) => void}} hooks
 */
export function followNew(name, { before, after }) {
  const original = Reflect.get(window, name);
  if (!original) return;
  const replacement = new Proxy(original, {
    construct(type, args, subclass) {
      const made = Reflect.construct(type, before?.(args) ?? args, subclass);
      after?.(made, args);
      return made;
    },
  });
  original.prototype.constructor = replacement;
  Reflect.set(window, name, replacement);
}

/** The browser's own time and task queue, taken before the page or its clock can replace them. */
export function realTime() {
  const { scheduler } = /** @type {any} */ (window);
  /** @type {(work: () => void, options?: {priority?: string, delay?: number}) => void} */
  const post = scheduler.postTask.bind(scheduler);
  return {
    now: performance.now.bind(performance),
    post,
    /**
     * Resolves once the page has no task left to run, or to false if it stays busy for that long.
     * @param {number} patience
     * @returns {Promise<boolean>}
     */
    idle: (patience) =>
      new Promise((resolve) => {
        post(() => resolve(true), { priority: 'background' });
        post(() => resolve(false), { delay: patience });
      }),
  };
}
