// Numbers, times and bytes, for people.
import {span} from "./dom.js";

export const number = (value) => value.toLocaleString("en");
export const plural = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const clock = (date) => date.toLocaleTimeString("en-GB");

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

export function duration(microseconds) {
  if (microseconds < 1000) return `${microseconds} µs`;
  const [amount, unit] = microseconds < 1e6 ? [microseconds / 1e3, "ms"] : [microseconds / 1e6, "s"];
  return `${amount.toFixed(amount < 10 ? 1 : 0)} ${unit}`;
}

// Keys and values are bytes. Here they are "byte strings", with one character for each byte, which
// compare in the store's own order.
export const encode = (text) =>
  Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");

// Of a field that the API gives as NAME, or else as NAME_base64.
export const bytesOf = (object, name) =>
  `${name}_base64` in object ? atob(object[`${name}_base64`]) : encode(object[name] ?? "");

// Null unless it is UTF-8.
export function decode(bytes) {
  const decoder = new TextDecoder("utf-8", {fatal: true, ignoreBOM: true});
  try {
    return decoder.decode(Uint8Array.from(bytes, (character) => character.charCodeAt(0)));
  } catch {
    return null;
  }
}

const hex = (character, digits) => character.codePointAt(0).toString(16).padStart(digits, "0");

function escaped(character, binary) {
  const named = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}[character];
  return named ?? (binary || character < "\x80" ? `\\x${hex(character, 2)}` : `\\u{${hex(character, 4)}}`);
}

// Nodes that show at most `limit` characters of a byte string. Whatever would be invisible, or could
// make one key pass for another, is spelled out. With `lines`, line breaks and tabs stay as they are.
export function visible(bytes, {limit = 300, lines = false} = {}) {
  const decoded = decode(bytes);
  const text = decoded ?? bytes;
  const odd = decoded === null ? /([^ -~]+)/
    : lines ? /((?:(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])+)/u : /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}]+)/u;
  const parts = text.slice(0, limit).split(odd).map((part, i) => i % 2 === 0 ? part
    : span("escape", [...part].map((character) => escaped(character, decoded === null)).join("")));
  return [parts, text.length > limit && span("muted", `… (${size(bytes.length)} in all)`)];
}

// The same for a name, which the API gives as text.
export const label = (text) => visible(encode(text), {limit: 80});
