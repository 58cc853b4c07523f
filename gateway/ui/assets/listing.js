// The first keys under a prefix, kept current by a watch. Keys are byte strings, as in format.js.
import {call, pause, watch} from "./api.js";
import {bytesOf} from "./format.js";

const RETRY_MS = 1500;

// By a transaction, since a browser would tidy the keys "." and ".." out of a path.
async function get(key, options) {
  const answer = await call("v1/txn", {then: [{get: {key_base64: btoa(key), ...options}}]});
  return {...answer.results[0].get, revision: answer.revision};
}

// For the same reason such a prefix is watched as the empty one, and Listing ignores the rest.
const watchPath = (prefix) => prefix === "." || prefix === ".." ? ""
  : prefix.replace(/[^\w-]/g, (byte) => `%${byte.charCodeAt(0).toString(16).padStart(2, "0")}`);

const entryOf = (line) => ({
  key: bytesOf(line, "key"),
  modified: line.mod_revision,
  created: line.create_revision,
  version: line.version,
  lease: line.lease,
});

// Its entry with the `value`, or null if there is no such key.
export async function readKey(key) {
  const [found] = (await get(key, {})).kvs;
  return found ? {...entryOf(found), value: bytesOf(found, "value")} : null;
}

export class Listing {
  entries = [];  // In order. They hold no values, which may be large.
  count = null;  // Of all keys under the prefix; null until the first answer.
  live = false;
  error = null;

  // `onChange` is called whenever any of the above has changed. It runs until `signal` is aborted.
  constructor(prefix, limit, signal, onChange) {
    Object.assign(this, {prefix, limit});
    this.#run(signal, () => signal.aborted || onChange());
  }

  async #run(signal, changed) {
    while (!signal.aborted) {
      try {
        await this.#follow(signal, changed);
      } catch (error) {
        Object.assign(this, {live: false, error});
        const denied = error.status === 403;
        if (denied) Object.assign(this, {entries: [], count: null});
        changed();
        if (denied) return;
        await pause(RETRY_MS, signal);
      }
    }
  }

  // Returns when so many of its keys have been deleted that it is time to list again.
  async #follow(signal, changed) {
    const page = await get(this.prefix, {prefix: true, keys: true, limit: this.limit});
    Object.assign(this, {entries: page.kvs.map(entryOf), count: page.count, error: null});
    changed();
    const path = `v1/watch/${watchPath(this.prefix)}?prefix&from=${page.revision + 1}`;
    for await (const lines of watch(path, signal)) {
      this.live = true;
      for (const line of lines) {
        if (line.type === "put" || line.type === "delete") this.#apply(line);
      }
      changed();
      if (this.entries.length < Math.min(this.count, this.limit / 2)) return;
    }
  }

  #apply(line) {
    const entry = {...entryOf(line), changedAt: Date.now()};
    if (!entry.key.startsWith(this.prefix)) return;
    const complete = this.entries.length === this.count;
    const index = this.entries.findIndex(({key}) => key >= entry.key);
    const known = this.entries[index]?.key === entry.key;
    if (line.type === "delete") {
      this.count -= 1;
      if (known) this.entries.splice(index, 1);
      return;
    }
    if (entry.version === 1) this.count += 1;
    // Beyond the last entry, there may be other keys in between.
    if (index >= 0) this.entries.splice(index, known ? 1 : 0, entry);
    else if (complete) this.entries.push(entry);
    this.entries.length = Math.min(this.entries.length, this.limit);
  }
}
