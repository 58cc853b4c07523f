// Keys and values are bytes. Here they are "byte strings", with one character for each byte, which
// compare in the store's own order.

const isAscii = (text) => !/[^\0-\x7f]/.test(text);

export function fromArray(array) {
  const parts = [];
  for (let at = 0; at < array.length; at += 8192) parts.push(String.fromCharCode(...array.subarray(at, at + 8192)));
  return parts.join("");
}

export const toArray = (bytes) => new Uint8Array(bytes.length).map((_, at) => bytes.charCodeAt(at));

export const encode = (text) => isAscii(text) ? text : fromArray(new TextEncoder().encode(text));

// Null unless it is UTF-8.
export function decode(bytes) {
  if (isAscii(bytes)) return bytes;
  try {
    return new TextDecoder("utf-8", {fatal: true, ignoreBOM: true}).decode(toArray(bytes));
  } catch {
    return null;
  }
}

// Of a field that the API gives as NAME, or else as NAME_base64.
export const bytesOf = (object, name) =>
  `${name}_base64` in object ? atob(object[`${name}_base64`]) : encode(object[name] ?? "");

// The same for a list.
export const listOf = (object, name) =>
  object[`${name}_base64`]?.map((each) => atob(each)) ?? (object[name] ?? []).map(encode);

export const hex = (character, digits = 2) => character.codePointAt(0).toString(16).padStart(digits, "0");

export const percentEncoded = (bytes) => bytes.replace(/[^\w.~-]/g, (byte) => `%${hex(byte).toUpperCase()}`);

export const percentDecoded = (text) =>
  encode(text).replace(/%([0-9a-f]{2})/gi, (_, digits) => String.fromCharCode(parseInt(digits, 16)));

// The first key after all that have the prefix. It is empty if there is none.
export function endOfPrefix(prefix) {
  const kept = prefix.replace(/\xff+$/, "");
  return kept && kept.slice(0, -1) + String.fromCharCode(kept.charCodeAt(kept.length - 1) + 1);
}
