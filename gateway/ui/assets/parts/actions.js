// The pieces through which a person changes something.
import {decode, encode} from "../lib/bytes.js";
import {sentence} from "../lib/format.js";
import {go, hrefWith} from "../lib/place.js";
import {html, useEffect, useLayoutEffect, useRef, useState} from "../lib/preact.js";
import {Notice} from "./widgets.js";

// A change that is refused shows what it would do now. A double click, or a key that is held, must
// not agree to that unseen.
function ignoreRepeat(event) {
  const repeated = event.type === "click" ? event.detail > 1 : event.repeat && event.key === "Enter";
  if (!repeated || !event.target.matches("button.primary, button.danger")) return;
  event.preventDefault();
  event.stopPropagation();
}
for (const type of ["click", "keydown"]) document.addEventListener(type, ignoreRepeat, {capture: true});

// Returns `run`, which takes an async function and runs one at a time; `busy`; and `failure`, a
// notice of the last error.
export function useAction() {
  const [{busy, error}, setState] = useState({});
  const running = useRef(false);
  async function run(work) {
    if (running.current) return;
    running.current = true;
    setState({busy: true});
    setState(await work().then(() => ({}), (thrown) => ({error: thrown})));
    running.current = false;
  }
  const title = error?.outage ? "It is not known whether this was done." : "This was not done.";
  return {run, busy, failure: error && html`<${Notice} tone="critical" title=${title}>${sentence(error.message)}<//>`};
}

// An onSubmit that calls `handle` with the form's fields.
export const submitting = (handle) => (event) => {
  event.preventDefault();
  handle(event.target.elements);
};

// A ref for an element that takes the focus as it appears. With `ifLost`, it does so only when
// the element that had the focus has gone.
export function useFocus({ifLost = false} = {}, subject = []) {
  const ref = useRef();
  useLayoutEffect(() => {
    const lost = document.activeElement === document.body || !document.activeElement.checkVisibility();
    if (lost || !ifLost) ref.current?.focus();
  }, subject);
  return ref;
}

export function Dialog({title, onClose, children}) {
  const ref = useRef();
  useLayoutEffect(() => {
    const dialog = ref.current;
    dialog.showModal();
    return () => dialog.close();  // That returns the focus.
  }, []);
  // One that is taken off the page has not been dismissed.
  const onClosed = () => ref.current && onClose();
  return html`<dialog ref=${ref} aria-labelledby="dialog-title" onClose=${onClosed}><h2 id="dialog-title">${title}</h2>${children}</dialog>`;
}

// Asks before it runs the async `action`, and stays open if that fails.
export function Confirm({title, verb, action, onClose, children}) {
  const {run, busy, failure} = useAction();
  return html`
    <${Dialog} title=${title} onClose=${onClose}>
      ${children}${failure}
      <div class="buttons">
        <button type="button" onClick=${onClose}>Cancel</button>
        <button type="button" class="danger" aria-busy=${busy} onClick=${() => run(() => action().then(onClose))}>${verb}</button>
      </div>
    <//>`;
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page that was served in plain text has only the older way.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new Error("refused");
}

export function CopyButton({text, children = "Copy"}) {
  const [outcome, setOutcome] = useState();
  useEffect(() => {
    const timer = setTimeout(setOutcome, 2000);
    return () => clearTimeout(timer);
  }, [outcome]);
  const onClick = () => copy(text()).then(() => setOutcome("Copied"), () => setOutcome("Not copied"));
  return html`<button type="button" aria-live="polite" onClick=${onClick}>${outcome ?? children}</button>`;
}

// A box that keeps its text in the address's `filter`, and takes the focus when / is pressed.
// `resets` holds the other parameters that a new filter changes.
export function Filter({filter = "", label, resets = {}}) {
  const ref = useRef();
  const timer = useRef();
  useLayoutEffect(() => {
    if (!timer.current) ref.current.value = decode(filter) ?? "";
  }, [filter]);
  function apply() {
    if (!timer.current) return;
    timer.current = clearTimeout(timer.current);
    go(hrefWith({filter: encode(ref.current.value), ...resets}), {replace: true});
  }
  function onInput() {
    clearTimeout(timer.current);
    timer.current = setTimeout(apply, 150);
  }
  useEffect(() => {
    const onKeyDown = (event) => {
      if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
      event.preventDefault();
      ref.current.focus();
    };
    document.addEventListener("keydown", onKeyDown);
    return () => {
      clearTimeout(timer.current);
      document.removeEventListener("keydown", onKeyDown);
    };
  }, []);
  return html`
    <input id="filter" type="search" ref=${ref} aria-label=${label} placeholder=${label} aria-keyshortcuts="/"
      autocomplete="off" autocapitalize="none" spellcheck=${false} onInput=${onInput} onBlur=${apply} />`;
}

// Whether the text has every word of a Filter.
export const matches = (text, filter = "") =>
  (decode(filter) ?? "").toLowerCase().split(" ").every((word) => text.toLowerCase().includes(word));
