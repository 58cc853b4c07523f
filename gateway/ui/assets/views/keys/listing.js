// One page of the names in a folder. Each entry is {key, folder, lease}, and `next` is the name
// after which a further page begins.
import {bytesOf, decode} from "../../lib/bytes.js";
import {matches} from "../../parts/actions.js";
import {readKeys} from "./store.js";

const PAGE = 200;
// The server finds names only by their start, so others are looked for here, this many at a time.
const SEARCH_STEP = 5000;
const SEARCH_LIMIT = 100_000;

async function fetchNames(prefix, after, limit, {signal, stale}) {
  const query = {key: prefix, separator: "/", keys: true, limit, start_after: after};
  const {kvs, more} = await readKeys(query, {stale, signal});
  const entries = kvs.map((kv) => ({key: bytesOf(kv, "key"), folder: kv.folder, lease: kv.lease}));
  return {entries, next: more && entries.at(-1).key};
}

async function search(folder, after, wanted, options) {
  const found = [];
  for (let next = after, searched = 0, steps = 1; ; steps++) {
    const page = await fetchNames(folder, next, SEARCH_STEP, options);
    options.progress();
    found.push(...page.entries.filter(wanted));
    searched += page.entries.length;
    next = found.length > PAGE ? found[PAGE - 1].key : page.next;
    // A long search is not repeated.
    if (!next || found.length >= PAGE || searched >= SEARCH_LIMIT) {
      return {entries: found.slice(0, PAGE), next, searched: found.length < PAGE && searched, final: steps > 1};
    }
  }
}

// A listing is refused unless all of it may be read, so above a viewer's grants it gets those.
function grantsUnder(prefix, rights) {
  return rights.readable.filter(({begin}) => begin.startsWith(prefix))
    .map(({kind, begin, end}) => ({key: begin, folder: kind === "prefix", rangeEnd: kind === "range" ? end : undefined}));
}

export async function listFolder(folder, {filter = "", match, after}, rights, options) {
  const prefix = match === "start" ? folder + filter : folder;
  const wanted = ({key}) => match === "start" || matches(decode(key.slice(folder.length)) ?? key.slice(folder.length), filter);
  if (!rights.mayRead(prefix, {prefix: true})) return {entries: grantsUnder(prefix, rights).filter(wanted), granted: true};
  return filter && match !== "start" ? search(folder, after, wanted, options) : fetchNames(prefix, after, PAGE, options);
}
