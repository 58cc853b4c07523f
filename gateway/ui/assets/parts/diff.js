// The difference between two values, by lines, with the changed words marked.
import {number, plural} from "../lib/format.js";
import {html, useMemo} from "../lib/preact.js";
import {formOf, toText} from "../lib/value_text.js";
import {lines} from "./text.js";
import {empty} from "./widgets.js";

const {diffLines, diffWordsWithSpace} = globalThis.Diff;

const CONTEXT_LINES = 3;
const MAX_ROWS = 2000;
const MAX_MARKED_CHARACTERS = 10_000;

const linesOf = (text) => text.replace(/\n$/, "").split("\n");

// The lines of one side of a change, as lists of nodes.
function markedLines(words, otherSide) {
  const rows = [[]];
  for (const word of words.filter((each) => !each[otherSide])) {
    word.value.split("\n").forEach((piece, i) => {
      if (i > 0) rows.push([]);
      if (piece) rows.at(-1).push(word.added || word.removed ? html`<mark>${lines(piece)}</mark>` : lines(piece));
    });
  }
  return rows.at(-1).length > 0 ? rows : rows.slice(0, -1);
}

function changedRows(removed, added) {
  const small = removed && added && removed.length + added.length < MAX_MARKED_CHARACTERS;
  const words = small && diffWordsWithSpace(removed, added, {maxEditLength: 200});
  const side = (text, otherSide) => words ? markedLines(words, otherSide) : text ? linesOf(text).map(lines) : [];
  const unended = (text) => text && !text.endsWith("\n") && removed && added && removed.endsWith("\n") !== added.endsWith("\n") &&
    html`<div class="skipped">no line end</div>`;
  return [
    ...side(removed, "added").map((row) => html`<del>${row}</del>`), unended(removed),
    ...side(added, "removed").map((row) => html`<ins>${row}</ins>`), unended(added),
  ].filter(Boolean);
}

function unchangedRows(text, {first, last}) {
  const all = linesOf(text);
  const [head, tail] = [first ? 0 : CONTEXT_LINES, last ? 0 : CONTEXT_LINES];
  const row = (line) => html`<div>${lines(line)}</div>`;
  const skipped = all.length - head - tail;
  if (skipped < 2) return all.map(row);
  return [
    ...all.slice(0, head).map(row), html`<div class="skipped">${plural(skipped, "unchanged line")}</div>`,
    ...all.slice(head + skipped).map(row),
  ];
}

function rowsOf(before, after) {
  // Where line ends or bytes could be the difference, they must be seen.
  const forms = new Set([before, after].filter(Boolean).map(formOf));
  const form = forms.size === 1 ? [...forms][0] : "escaped";
  const [from, to] = [toText(before, form), toText(after, form)];
  const parts = diffLines(from, to, {timeout: 500});
  if (!parts) return changedRows(from, to);
  return parts.flatMap((part, i) => {
    if (part.removed) return changedRows(part.value, parts[i + 1]?.added ? parts[i + 1].value : "");
    if (part.added) return parts[i - 1]?.removed ? [] : changedRows("", part.value);
    return unchangedRows(part.value, {first: i === 0, last: i === parts.length - 1});
  });
}

// Both are byte strings.
export function Diff({before, after}) {
  const rows = useMemo(() => before === after ? [] : rowsOf(before, after), [before, after]);
  if (rows.length === 0) return empty(after ? "The value is the same." : "The value is empty.");
  return html`
    <div class="diff" tabindex="0" role="group" aria-label="Difference">
      ${rows.slice(0, MAX_ROWS)}
      ${rows.length > MAX_ROWS && html`<div class="skipped">and ${number(rows.length - MAX_ROWS)} more lines</div>`}
    </div>`;
}
