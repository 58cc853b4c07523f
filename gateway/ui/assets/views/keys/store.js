// Reads and writes of one key. A key is {value, revision, created, version, lease}, or null if it
// does not exist.
import {call} from "../../lib/api.js";
import {bytesOf} from "../../lib/bytes.js";

const keyOf = (kv) => kv
  ? {value: bytesOf(kv, "value"), revision: kv.mod_revision, created: kv.create_revision, version: kv.version, lease: kv.lease}
  : null;

// With `previous`, a value that has not changed is not sent again.
export async function readKey(name, {revision, stale, previous, signal}) {
  const headers = previous ? {"If-None-Match": `"${previous.revision}"`} : {};
  try {
    return keyOf(await call("GET", "kv/", {query: {key: name, revision, stale}, headers, signal})) ?? previous;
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

export const putIfAt = (name, {revision, lease}, value) =>
  ifAt(name, revision, (key) => ({put: {...key, value_base64: btoa(value), lease}}));

export const deleteIfAt = (name, {revision}) => ifAt(name, revision, (key) => ({delete: key}));
