// A value as the text in an editor, and back again with every byte kept. A text area turns every
// line end into LF, so a value is edited in one of these forms:
//
//   lf, crlf   UTF-8 with no control character but tabs, and line ends of that one kind
//   escaped    anything, with \xNN for a byte, \r for CR and \\ for a backslash
import {decode, encode, hex} from "./bytes.js";

// The plainest form that can hold the value.
export function formOf(bytes) {
  const text = decode(bytes);
  if (text === null || /(?![\t\n\r])\p{Cc}/u.test(text)) return "escaped";
  if (!text.includes("\r")) return "lf";
  return /\r(?!\n)|(?<!\r)\n/.test(text) ? "escaped" : "crlf";
}

const escapeByte = (byte) => ({"\\": "\\\\", "\r": "\\r"})[byte] ?? `\\x${hex(byte)}`;

export function toText(bytes, form) {
  const text = decode(bytes);
  if (form !== "escaped") return text.replaceAll("\r\n", "\n");
  if (text === null) return bytes.replace(/[^\n -[\]-~]/g, escapeByte);
  return text.replace(/\\|(?![\t\n])\p{Cc}/gu, (character) => [...encode(character)].map(escapeByte).join(""));
}

// Throws if an escape is malformed.
export function toBytes(text, form) {
  if (form !== "escaped") return encode(form === "crlf" ? text.replaceAll("\n", "\r\n") : text);
  return encode(text).replace(/\\(x[0-9a-fA-F]{2}|[\\nrt])?/g, (_, escape, at, whole) => {
    if (escape?.[0] === "x") return String.fromCharCode(parseInt(escape.slice(1), 16));
    if (escape) return {"\\": "\\", n: "\n", r: "\r", t: "\t"}[escape];
    const line = whole.slice(0, at).split("\n").length;
    throw new Error(`Line ${line} has a backslash that begins no escape. Write \\xNN for a byte, and \\\\ for a backslash.`);
  });
}
