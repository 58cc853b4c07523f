// Keys, values and names on the page. Whatever would be invisible, or could make one key pass for
// another, is spelled out.
import {decode, encode, hex} from "../lib/bytes.js";
import {html} from "../lib/preact.js";

const ODD_BYTES = /([^ -~]+)/;
const ODD_IN_NAME = /((?:(?! )[\p{Cc}\p{Cf}\p{Z}])+|^ +| +$)/u;
const ODD_IN_LINES = /((?:(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])+)/u;
const NAMED = {"\n": "\\n", "\r": "\\r", "\t": "\\t"};

function spelledOut(text, odd) {
  const escaped = (character) => NAMED[character] ??
    (odd === ODD_BYTES || character < "\x80" ? `\\x${hex(character)}` : `\\u{${hex(character, 4)}}`);
  return text.split(odd).map((part, i) => i % 2 === 0 ? part
    : html`<span class="escape">${[...part].map(escaped).join("")}</span>`);
}

export const lines = (text) => spelledOut(text, ODD_IN_LINES);

// Names tend to differ at their ends, so of one that is longer than `most` it is the middle that goes.
export function name(bytes, most = 240) {
  const decoded = decode(bytes);
  const [text, odd] = decoded === null ? [bytes, ODD_BYTES] : [decoded, ODD_IN_NAME];
  if (text.length <= most) return spelledOut(text, odd);
  return [spelledOut(text.slice(0, most / 2), odd), html`<span class="muted">…</span>`, spelledOut(text.slice(-most / 2), odd)];
}

// The same for a name that the API gives as text.
export const label = (text) => name(encode(text), 80);

// The server's advice puts commands between backticks.
export const advice = (text) => text.split("`").map((part, i) => i % 2 === 1 ? html`<code>${part}</code>` : part);
