// Reads and writes of keys. A key is {value, revision, created, version, lease}, or null if it does
// not exist.
import {call} from "../../lib/api.js";
import {bytesOf} from "../../lib/bytes.js";

const keyOf = (kv) => kv
  ? {value: bytesOf(kv, "value"), revision: kv.mod_revision, created: kv.create_revision, version: kv.version, lease: kv.lease}
  : null;

// Without `stale` it is linearizable, also at a proxy that gives reads a max_stale of its own.
export const readKeys = (query, {stale, ...options}) =>
  call("GET", "kv/", {query: {...query, ...(stale ? {stale} : {max_stale: "0s"})}, ...options});

// With `previous`, a value that has not changed is not sent again.
export async function readKey(name, {revision, stale, previous, signal}) {
  const headers = previous ? {"If-None-Match": `"${previous.revision}"`} : {};
  try {
    return keyOf(await readKeys({key: name, revision}, {stale, headers, signal})) ?? previous;
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

// Returns {done: true}, or else the key as it is in `current`. A revision of 0 is a missing key.
async function ifAt(name, revision, operation) {
  const key = {key_base64: btoa(name)};
  const body = {if: [{...key, mod_revision: revision}], then: [operation(key)], else: [{get: key}]};
  const {succeeded, results} = await call("POST", "txn", {body});
  return succeeded ? {done: true} : {current: keyOf(results[0].get.kvs[0])};
}

// It does not name the key's lease, which may be another tenant's.
export const putIfAt = (name, {revision}, value) =>
  ifAt(name, revision, (key) => ({put: {...key, value_base64: btoa(value), ignore_lease: revision > 0}}));

export const deleteIfAt = (name, {revision}) => ifAt(name, revision, (key) => ({delete: key}));
