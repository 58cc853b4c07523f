// The key browser. It only reads.
import {badge, byId, empty, html, refusal, setBadge, show, span} from "./dom.js";
import {bytesOf, decode, encode, number, plural, size, visible} from "./format.js";
import {Listing, readKey} from "./listing.js";

const PAGE = 200;
const MAX_KEYS = 2000;
const MAX_SHOWN = 50_000;  // Characters of a value.
const REDRAW_MS = 150;
const HIGHLIGHT_MS = 1500;

function detail(entry) {
  const fact = (title, value) => html("div", {}, html("dt", {}, title), html("dd", {}, value));
  return [
    html("dl", {},
      fact("Size", [size(entry.value.length), decode(entry.value) === null && ", not UTF-8"]),
      fact("Version", number(entry.version)),
      fact("Mod revision", number(entry.modified)),
      fact("Create revision", number(entry.created)),
      entry.lease && fact("Lease", span("mono", entry.lease))),
    entry.value === "" ? empty("The value is empty.")
      : html("pre", {class: "mono", tabindex: 0}, visible(entry.value, {limit: MAX_SHOWN, lines: true})),
  ];
}

class KeyBrowser {
  #listing;
  #listingStop = new AbortController();
  #selected = null;
  #shown = null;  // The key and revision whose value was last asked for.
  #redraw = null;
  #reading = false;

  constructor(signal, prefix) {
    const on = (id, type, handler) => byId(id).addEventListener(type, handler, {signal});
    on("key-search", "submit", (event) => {
      event.preventDefault();
      this.#selected = null;
      this.#list(encode(byId("prefix").value), PAGE);
    });
    on("more-keys", "click", () => this.#list(this.#listing.prefix, Math.min(2 * this.#listing.limit, MAX_KEYS)));
    on("key-list", "click", (event) => {
      const key = event.target.closest("li")?.dataset.key;
      if (key) this.#select(atob(key));
    });
    on("key-list", "keydown", (event) => this.#move(event));
    signal.addEventListener("abort", () => {
      this.#listingStop.abort();
      clearTimeout(this.#redraw);
      this.#selected = null;
    });
    byId("prefix").value = decode(prefix) ?? "";
    this.#list(prefix, PAGE);
  }

  #list(prefix, limit) {
    this.#listingStop.abort();
    this.#listingStop = new AbortController();
    this.#listing = new Listing(prefix, limit, this.#listingStop.signal, () => this.#drawSoon());
    if (limit === PAGE) this.#draw();
  }

  #select(key) {
    this.#selected = key;
    this.#draw();
    byId("key-list").querySelector("[aria-selected=true]")?.scrollIntoView({block: "nearest"});
  }

  #move(event) {
    const {entries} = this.#listing;
    const step = {ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, End: MAX_KEYS, Home: -MAX_KEYS}[event.key];
    if (!step || entries.length === 0) return;
    event.preventDefault();
    const index = entries.findIndex(({key}) => key === this.#selected) + step;
    this.#select(entries[Math.max(0, Math.min(index, entries.length - 1))].key);
  }

  #drawSoon() {
    this.#redraw ??= setTimeout(() => {
      this.#redraw = null;
      this.#draw();
    }, REDRAW_MS);
  }

  #draw() {
    const {entries, count, limit, live, error} = this.#listing;
    const partial = count > entries.length;
    show("key-count", count !== null && [plural(count, "key"), partial && `; these are the first ${number(entries.length)}`]);
    setBadge("key-state", ...(live ? ["good", "Live"] : error ? ["critical", "Not live"] : ["note", "Loading"]));
    show("key-problem", error && refusal("these keys", error), count === 0 && empty("No key has this prefix."));
    show("key-list", entries.map((entry, index) => this.#row(entry, index)));
    byId("key-footer").hidden = !partial || limit >= MAX_KEYS;
    const index = entries.findIndex(({key}) => key === this.#selected);
    byId("key-list").setAttribute("aria-activedescendant", index >= 0 ? `key-${index}` : "");
    this.#drawDetail(entries[index]);
  }

  #row(entry, index) {
    const attributes = {
      id: `key-${index}`,
      role: "option",
      class: Date.now() - entry.changedAt < HIGHLIGHT_MS ? "changed" : "",
      "aria-selected": entry.key === this.#selected,
      "data-key": btoa(entry.key),
    };
    return html("li", attributes, span("key mono", visible(entry.key)), entry.lease && badge("note", "leased"),
      span("aside", `rev ${number(entry.modified)}`));
  }

  // One value is read at a time, so a key that changes all the time costs a few reads a second.
  async #drawDetail(entry) {
    const key = this.#selected;
    if (key === null) {
      this.#shown = null;
      return show("key-detail", empty("Choose a key to see its value."));
    }
    const wanted = `${entry?.modified} ${this.#listing.live} ${key}`;
    if (this.#reading || wanted === this.#shown) return;
    this.#reading = true;
    this.#shown = wanted;
    const body = await readKey(key).then(
      (found) => found ? detail(found) : empty("This key has been deleted."),
      (error) => refusal("this key", error));
    this.#reading = false;
    if (this.#listingStop.signal.aborted) return;
    if (key === this.#selected) {
      show("key-detail", html("h2", {}, span("key mono", visible(key, {limit: MAX_SHOWN}))), body);
    }
    this.#drawSoon();
  }
}

export function runKeys(signal, viewer) {
  return new KeyBrowser(signal, viewer.root ? "" : bytesOf(viewer, "prefix"));
}
