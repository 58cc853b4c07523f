// Editing a value, or writing a new key. A save is conditional on the revision that was opened.
import {encode, fromArray} from "../../lib/bytes.js";
import {draftOf} from "../../lib/drafts.js";
import {number, size} from "../../lib/format.js";
import {refreshAll} from "../../lib/live.js";
import {go} from "../../lib/place.js";
import {html, useState} from "../../lib/preact.js";
import {formOf, toBytes, toText} from "../../lib/value_text.js";
import {useAction, useFocus} from "../../parts/actions.js";
import {Diff} from "../../parts/diff.js";
import {name as shown} from "../../parts/text.js";
import {Value} from "../../parts/value.js";
import {Notice} from "../../parts/widgets.js";
import {paneHref} from "./pane.js";
import {putIfAt} from "./store.js";

const FORMS = {lf: "Text", crlf: "Text with CRLF", escaped: "Bytes, with \\xNN"};
const MAX_FILE_BYTES = 16 << 20;
// With more, a text area can stop the page for many seconds, so it is shown only on request.
const QUICK_CHARACTERS = 200_000;

export const draftOfKey = (name, rights) => draftOf([rights.user, "key", name]);

const holding = (bytes, form = formOf(bytes)) => ({form, text: toText(bytes, form)});
const basedOn = (key) => ({revision: key?.revision ?? 0, lease: key?.lease});

function inForm({text, form}, wanted) {
  if (form !== "escaped" && wanted !== "escaped") return {form: wanted};
  const bytes = toBytes(text, form);
  if (wanted !== "escaped" && formOf(bytes) === "escaped") throw new Error("this value is not plain text with one kind of line end");
  return holding(bytes, wanted);
}

async function contentOf(file) {
  if (file.size > MAX_FILE_BYTES) throw new Error(`the file has ${size(file.size)}, which is too much for a value`);
  return holding(fromArray(new Uint8Array(await file.arrayBuffer())));
}

const Conflict = ({conflict: {name, current, mine}, created, onOverwrite}) => html`
  <div id="conflict">
    <${Notice} tone="warning" title=${!current ? "Not saved: the key was deleted after you opened it."
      : created ? "Not saved: the key exists already." : "Not saved: the key was changed after you opened it."}>
      <div>What you typed is still above. ${current ? "Add to it what you want to keep of the other version." : "A new key will have no lease."}</div>
      <button type="button" class="danger" onClick=${onOverwrite}>${current ? "Replace the other version" : "Create the key anew"}</button>
    <//>
    ${current && html`
      <h3>The other version, at revision ${number(current.revision)}</h3>
      <${Value} bytes=${current.value} of=${name} />
      <h3>From that to what you tried to save</h3>
      <${Diff} before=${current.value} after=${mine} />`}
  </div>`;

// `opened` is the first state: {text, form, revision, lease}, and for a new key its `name` in `folder`.
function Editor({draft, opened, folder, fixedName, changedMeanwhile}) {
  const [state, setState] = useState(() => draft.read() ?? opened());
  const [lastConflict, setConflict] = useState();
  const [folded, setFolded] = useState(state.text.length > QUICK_CHARACTERS);
  const {run, busy, failure} = useAction();
  const first = useFocus({}, [fixedName && folded]);
  const name = fixedName ?? folder + encode(state.name);
  const conflict = lastConflict?.name === name && lastConflict;

  function change(changes) {
    const next = {...state, ...changes};
    draft.write(next);
    setState(next);
  }

  function replaceText(changes) {
    change(changes);
    if (changes.text !== undefined) setFolded(changes.text.length > QUICK_CHARACTERS);
  }

  function leave(key) {
    draft.drop();
    go(paneHref({key}), {replace: true});
  }

  // `base` is what it may replace: what was opened, or the version that a conflict shows.
  const save = (base) => run(async () => {
    const mine = toBytes(state.text, state.form);
    const {done, current} = await putIfAt(name, base, mine);
    // The same value may be that of an earlier try, whose answer was lost.
    if (!done && current?.value !== mine) return setConflict({name, current, mine});
    draft.drop();
    const here = location.hash;
    await refreshAll();
    if (location.hash === here && first.current) leave(name);
  });

  function onSubmit(event) {
    event.preventDefault();
    save(state);
  }

  function onKeyDown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
  }

  return html`
    <form id="editor" onSubmit=${onSubmit} onKeyDown=${onKeyDown}>
      ${!fixedName && html`
        <label class="key-name">Name
          <span class="mono">${shown(folder, 60)}<input name="name" ref=${first} value=${state.name} readOnly=${busy} required
            autocomplete="off" autocapitalize="none" spellcheck=${false} onInput=${(event) => change({name: event.target.value})} /></span>
        </label>`}
      ${folded ? html`
        <${Notice} tone="note" title="This value has ${number(state.text.length)} characters, and is slow to edit here.">
          <div>You can save it as it is, or load another from a file.</div>
          <button type="button" ref=${fixedName && first} onClick=${() => setFolded(false)}>Edit it anyway</button>
        <//>`
      : html`
        <textarea name="value" aria-label="Value" placeholder="Value" ref=${fixedName && first} value=${state.text} readOnly=${busy}
          autocapitalize="none" spellcheck=${false} onInput=${(event) => change({text: event.target.value})}></textarea>`}
      ${!conflict && !busy && changedMeanwhile?.(state) && html`
        <${Notice} tone="warning" title="Somebody has changed this key since you opened it.">Saving will show both versions first.<//>`}
      ${failure}
      <div class="strip">
        <button class=${conflict ? null : "primary"} aria-busy=${busy} aria-keyshortcuts="Control+Enter">Save</button>
        <button type="button" onClick=${() => leave(fixedName)}>Discard</button>
        <span class="muted">${state.lease && !conflict && "The key stays on its lease."}</span>
        <select name="form" aria-label="Form of the value" value=${state.form}
          onChange=${({target: {value}}) => run(async () => replaceText(inForm(state, value)))}>
          ${Object.entries(FORMS).map(([form, title]) => html`<option value=${form}>${title}</option>`)}
        </select>
        <label class="button">Load a file
          <input name="file" type="file" class="unseen"
            onChange=${({target}) => run(async () => replaceText(await contentOf(target.files[0]).finally(() => target.value = "")))} />
        </label>
      </div>
    </form>
    ${conflict && html`<${Conflict} conflict=${conflict} created=${state.revision === 0} onOverwrite=${() => save(basedOn(conflict.current))} />`}`;
}

export const EditKey = ({name, current, rights}) => html`
  <${Editor} draft=${draftOfKey(name, rights)} fixedName=${name}
    opened=${() => ({...holding(current?.value ?? ""), ...basedOn(current)})}
    changedMeanwhile=${({revision}) => revision !== basedOn(current).revision} />`;

export const NewKey = ({target: folder, rights}) => html`
  <${Editor} draft=${draftOf([rights.user, "new key", folder])} folder=${folder}
    opened=${() => ({name: "", ...holding(""), ...basedOn(null)})} />`;
