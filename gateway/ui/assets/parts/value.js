// A value, to read, copy or download.
import {decode, hex, toArray} from "../lib/bytes.js";
import {size} from "../lib/format.js";
import {html, useMemo, useState} from "../lib/preact.js";
import {formOf} from "../lib/value_text.js";
import {CopyButton} from "./actions.js";
import {lines} from "./text.js";
import {empty} from "./widgets.js";

// Laying out more takes long enough to notice, so the rest is shown on request.
const FIRST_CHARACTERS = 100_000;
const FIRST_BYTES = 16_384;

function hexDump(bytes) {
  return bytes.match(/[^]{1,16}/g).map((row, i) => [
    (16 * i).toString(16).padStart(6, "0"),
    [...row].map((byte) => hex(byte)).join(" ").padEnd(47),
    row.replace(/[^ -~]/g, "."),
  ].join("  ")).join("\n");
}

function download(bytes, key) {
  const url = URL.createObjectURL(new Blob([toArray(bytes)], {type: "application/octet-stream"}));
  const name = (decode(key) ?? "").split("/").at(-1) || "value";
  Object.assign(document.createElement("a"), {href: url, download: name}).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

export function Value({bytes, of: key}) {
  const [whole, setWhole] = useState(false);
  const {text, kind, content, cut} = useMemo(() => {
    const decoded = decode(bytes);
    if (decoded === null) {
      const shown = whole ? bytes : bytes.slice(0, FIRST_BYTES);
      return {text: null, kind: "Binary", content: hexDump(shown), cut: shown.length < bytes.length};
    }
    const shown = whole ? decoded : decoded.slice(0, FIRST_CHARACTERS);
    const crlf = formOf(bytes) === "crlf";
    return {
      text: decoded,
      kind: crlf ? "Text with CRLF line ends" : "Text",
      content: lines(crlf ? shown.replaceAll("\r\n", "\n") : shown),
      cut: shown.length < decoded.length,
    };
  }, [bytes, whole]);
  if (bytes === "") return empty("The value is empty.");
  return html`
    <div class="value">
      <div class="strip">
        <span class="muted">${kind}, ${size(bytes.length)}${cut && ", of which this is the start"}</span>
        ${cut && html`<button type="button" onClick=${() => setWhole(true)}>Show all</button>`}
        <${CopyButton} text=${() => text ?? btoa(bytes)}>${text === null ? "Copy as base64" : "Copy"}<//>
        <button type="button" onClick=${() => download(bytes, key)}>Download</button>
      </div>
      <pre class=${text === null ? "binary" : null} tabindex="0">${content}</pre>
    </div>`;
}
