// Putting a key or a prefix back as it was at a revision, after showing what that would change.
import {call} from "../../lib/api.js";
import {bytesOf} from "../../lib/bytes.js";
import {number, plural} from "../../lib/format.js";
import {refreshAll, useLive} from "../../lib/live.js";
import {go} from "../../lib/place.js";
import {html} from "../../lib/preact.js";
import {useAction} from "../../parts/actions.js";
import {Diff} from "../../parts/diff.js";
import {name as shown} from "../../parts/text.js";
import {badge, loaded, Notice} from "../../parts/widgets.js";
import {paneHref} from "./pane.js";

const SHOWN = 20;
// The server allows a revert two minutes.
const patience = 125_000;
const KINDS = {create: ["good", "restore"], update: ["accent", "change"], delete: ["critical", "delete"], skip: ["warning", "skip"]};

const change = (each) => html`
  <li>
    <p>${badge(...KINDS[each.type])} <span class="mono">${shown(bytesOf(each, "key"))}</span></p>
    ${each.type !== "skip" && html`<${Diff} before=${bytesOf(each, "prev_value")} after=${bytesOf(each, "value")} />`}
  </li>`;

export function Revert({target, prefix, params: {to}}) {
  const query = {key: target, prefix, all: prefix && !target, to};
  const source = useLive(({signal}) => call("POST", "revert/", {query: {...query, dry_run: true, limit: SHOWN}, signal, patience}),
    [target, to], {every: Infinity});
  const {run, busy, failure} = useAction();
  const key = !prefix && target;

  // It does only what the dry run showed.
  async function revert(plan) {
    const here = location.hash;
    const refusal = await call("POST", "revert/", {query: {...query, to: plan.to, if_revision: plan.revision}, patience})
      .then(() => null, (error) => error.status === 412 ? error : Promise.reject(error));
    await refreshAll();
    if (refusal) throw new Error("something has changed since you saw the difference. This is the new one.");
    if (location.hash === here) go(paneHref(prefix ? {do: "history"} : {key}), {replace: true});
  }

  function draw(plan) {
    const {created, updated, deleted, skipped} = plan;
    const total = created + updated + deleted;
    return html`
      <div class="body">
        <p id="plan">
          ${total === 0 ? `Reverting to revision ${number(plan.to)} would change nothing.`
            : `Reverting to revision ${number(plan.to)} restores ${plural(created, "key")}, changes ${number(updated)} and deletes ${number(deleted)}, as one new revision.`}
        </p>
        <div class="buttons">
          <a class="button" href=${paneHref({key, do: "history"})}>Cancel</a>
          ${total > 0 && html`
            <button type="button" class="primary" aria-busy=${busy} onClick=${() => run(() => revert(plan))}>Revert ${plural(total, "key")}</button>`}
        </div>
      </div>
      ${skipped > 0 && html`<${Notice} tone="warning" title="It skips ${plural(skipped, "key")} whose lease has ended." />`}
      <ul id="planned">${plan.changes.map(change)}</ul>
      ${plan.more && html`<p class="empty">And ${number(total + skipped - plan.changes.length)} more.</p>`}`;
  }
  return html`${failure}${loaded(source, "the difference", draw)}`;
}
