// One key: its value, or its editor, history or revert.
import {number} from "../../lib/format.js";
import {refreshAll, useLive} from "../../lib/live.js";
import {html, useState} from "../../lib/preact.js";
import {Confirm} from "../../parts/actions.js";
import {OtherMembers} from "../../parts/outage.js";
import {name as shown} from "../../parts/text.js";
import {Value} from "../../parts/value.js";
import {empty, facts, Freshness, loaded, Notice} from "../../parts/widgets.js";
import {draftOfKey, EditKey} from "./editor.js";
import {History} from "./history.js";
import {Pane, paneHref} from "./pane.js";
import {Revert} from "./revert.js";
import {deleteIfAt, readKey} from "./store.js";

function ConfirmDelete({name, seen, onClose}) {
  async function action() {
    const {done, current} = await deleteIfAt(name, seen);
    await refreshAll();
    if (!done && current) throw new Error("the key has changed since you saw it. Cancel, and look at its new value first.");
  }
  return html`
    <${Confirm} title="Delete this key?" verb="Delete the key" action=${action} onClose=${onClose}>
      <p class="mono">${shown(name)}</p>
    <//>`;
}

const valueOf = (name, key) => key === null ? empty("This key does not exist.") : html`
  ${facts([
    ["Revision", number(key.revision)], ["Created at revision", number(key.created)], ["Version", number(key.version)],
    key.lease && ["Lease", html`<span class="mono">${key.lease}</span>`],
  ])}
  <${Value} bytes=${key.value} of=${name} />`;

export function Key({name, params, rights}) {
  const source = useLive((options) => readKey(name, options), [name, rights.mayRead(name)], {ownCopy: true});
  const [doomed, setDoomed] = useState();
  const key = source.data;
  const changeable = rights.mayChange(name);
  const tab = params.do === "history" || (changeable && ["edit", "revert"].includes(params.do)) ? params.do : "value";
  const about = {target: name, params, rights};
  const content = {
    value: () => loaded(source, "this key", () => valueOf(name, key)),
    edit: () => loaded(source, "this key", () => html`<${EditKey} name=${name} current=${key} rights=${rights} />`),
    history: () => html`<${History} ...${about} />`,
    revert: () => html`<${Revert} ...${about} />`,
  }[tab]();
  const editing = paneHref({key: name, do: "edit"});
  const link = (title, action, current) =>
    html`<a href=${paneHref({key: name, do: action})} aria-current=${current ? "page" : null}>${title}</a>`;
  const ofValue = tab === "value" || tab === "edit";
  return html`
    <${Pane} name=${name} aside=${ofValue && html`<${Freshness} source=${source} />`}>
      <div class="tabs">
        ${link("Value", "", ofValue)}${!rights.etcd && link("History", "history", !ofValue)}
        ${tab === "value" && changeable && key !== undefined && html`
          <a class="button" href=${editing}>${key ? "Edit" : "Create"}</a>
          ${key && html`<button type="button" onClick=${() => setDoomed(key)}>Delete</button>`}`}
      </div>
      ${ofValue && source.ownCopy && html`
        <${Notice} tone="warning" title="This is the copy that ${location.host} has, and it may be old.">
          A majority of the members has not confirmed it.<${OtherMembers} />
        <//>`}
      ${tab === "value" && changeable && draftOfKey(name, rights).read() && html`
        <${Notice} tone="accent" title="You have changes that are not saved."><a href=${editing}>Go on editing</a><//>`}
      ${content}
      ${doomed && html`<${ConfirmDelete} name=${name} seen=${doomed} onClose=${() => setDoomed()} />`}
    <//>`;
}
