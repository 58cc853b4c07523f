// What the `viewer` of /v1/status may do, so that nothing else is offered. The cluster decides.
import {bytesOf, endOfPrefix} from "./bytes.js";

// A grant is a prefix, a range if it has an end, or else one key. An empty `end` is no end.
export function rangeOf(grant) {
  const begin = bytesOf(grant, "key");
  const end = bytesOf(grant, "range_end");
  if (grant.prefix) return {kind: "prefix", begin, end: endOfPrefix(begin)};
  return end ? {kind: "range", begin, end: end === "\0" ? "" : end} : {kind: "key", begin, end: `${begin}\0`};
}

// Whether the ranges, which are in order, together hold all of the given one.
function cover(ranges, begin, end) {
  let reached = begin;
  for (const range of ranges) {
    if (range.begin > reached) return false;
    if (!range.end || (end && range.end >= end)) return true;
    if (range.end > reached) reached = range.end;
  }
  return false;
}

export function rightsOf(status) {
  // In front of etcd a proxy cannot tell, and has nothing but the keys.
  const etcd = !status.viewer;
  const viewer = status.viewer ?? {user: ""};
  const admin = viewer.root && !viewer.read_only;
  const rangesOf = (grants, all) => all ? [{kind: "prefix", begin: "", end: ""}]
    : grants.map(rangeOf).sort((a, b) => a.begin < b.begin ? -1 : 1);
  const readable = rangesOf(viewer.readable, etcd || viewer.root);
  const writable = rangesOf(viewer.writable, etcd || admin);
  const endOf = (key, prefix) => prefix ? endOfPrefix(key) : `${key}\0`;
  const mayRead = (key, {prefix} = {}) => cover(readable, key, endOf(key, prefix));
  // Every change is conditional, and so is a read too.
  const mayChange = (key, {prefix} = {}) => mayRead(key, {prefix}) && cover(writable, key, endOf(key, prefix));
  const mayCreateIn = (folder) => writable.some(({begin, end}) => {
    const first = begin > folder ? begin : folder;
    return first.startsWith(folder) && (!end || first < end) && mayRead(first);
  });
  return {...viewer, etcd, admin, readable, mayRead, mayChange, mayCreateIn};
}
