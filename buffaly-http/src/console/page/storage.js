// What the page remembers across reloads.

/** Text by name. It lives in memory alone where the browser refuses storage or has no room. */
class Shelf {
  /** @type {Map<string, string>} */
  #unsaved = new Map();
  #storage;

  /** @param {() => Storage} storage */
  constructor(storage) {
    this.#storage = storage;
  }

  /** @param {string} name */
  get(name) {
    try {
      return this.#unsaved.get(name) ?? this.#storage().getItem(scoped(name)) ?? "";
    } catch {
      return "";
    }
  }

  /**
   * @param {string} name
   * @param {string} text
   */
  set(name, text) {
    try {
      this.#storage().removeItem(scoped(name));
      if (text) this.#storage().setItem(scoped(name), text);
      this.#unsaved.delete(name);
    } catch {
      this.#unsaved.set(name, text);
    }
  }
}

/**
 * One origin may serve several consoles, each under its own path.
 * @param {string} name
 */
const scoped = (name) => `buffaly ${location.pathname} ${name}`;

export const allTabs = new Shelf(() => localStorage);
export const thisTab = new Shelf(() => sessionStorage);
