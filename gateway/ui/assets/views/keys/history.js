// The changes to a key or under a prefix, the newest first: who made each, when, and what it did.
import {call} from "../../lib/api.js";
import {bytesOf} from "../../lib/bytes.js";
import {number} from "../../lib/format.js";
import {useLive} from "../../lib/live.js";
import {hrefWith} from "../../lib/place.js";
import {html} from "../../lib/preact.js";
import {Diff} from "../../parts/diff.js";
import {label, name as shown} from "../../parts/text.js";
import {Value} from "../../parts/value.js";
import {badge, empty, Freshness, loaded, moment, muted} from "../../parts/widgets.js";
import {paneHref} from "./pane.js";
import {readKey} from "./store.js";

const PAGE = 50;
const WITHOUT_USER = {anonymous: "anonymous", expiry: "its lease expired", import: "an import"};

function who(caller) {
  if (!caller) return muted("caller not recorded");
  const how = [caller.token_id ? `token ${caller.token_id}` : caller.user && caller.kind, caller.address].filter(Boolean);
  return html`<strong>${caller.user ? label(caller.user) : WITHOUT_USER[caller.kind] ?? caller.kind}</strong> ${muted(how.join(", "))}`;
}

const kindOf = ({type, version}) =>
  type === "delete" ? badge("critical", "deleted") : version === 1 ? badge("good", "created") : badge("accent", "changed");

// The key after the change and before it. What has been compacted is undefined.
async function versionsOf(change, compacted, signal) {
  const read = (revision) => readKey(bytesOf(change, "key"), {revision, signal});
  const revision = change.mod_revision;
  return {
    after: change.type === "delete" ? null : await read(Math.max(revision, compacted)),
    before: change.version === 1 ? null : revision > compacted ? await read(revision - 1) : undefined,
  };
}

function Change({change, compacted, revertHref, newest}) {
  const revision = change.mod_revision;
  const source = useLive(({signal}) => versionsOf(change, compacted, signal), [], {every: Infinity});
  return html`
    <div class="change">
      ${loaded(source, "this change", ({before, after}) => before !== undefined
        ? html`<${Diff} before=${before?.value ?? ""} after=${after?.value ?? ""} />`
        : [empty("What came before has been compacted."), after && html`<${Value} bytes=${after.value} of=${bytesOf(change, "key")} />`])}
      ${revertHref && html`
        <div class="strip">
          ${!newest && html`<a class="button" href=${revertHref(Math.max(revision, compacted))}>Revert to this</a>`}
          ${revision > compacted && html`<a class="button" href=${revertHref(revision - 1)}>Revert to before this</a>`}
        </div>`}
    </div>`;
}

export function History({target, prefix, params: {cursor, rev, of}, rights}) {
  const query = {key: target, prefix, keys: true, limit: PAGE, cursor};
  const source = useLive(({signal, stale}) => call("GET", "history/", {query: {...query, stale}, signal}),
    [target, cursor], {every: 2000, ownCopy: true, costly: true});
  const revertHref = rights.mayChange(target, {prefix}) && ((to) => paneHref({key: !prefix && target, do: "revert", to}));

  function draw({changes, compact_revision: compacted, more, cursor: older}) {
    function row(change) {
      const key = bytesOf(change, "key");
      const open = rev === String(change.mod_revision) && (!prefix || of === key);
      const newest = !cursor && change.mod_revision === changes[0].mod_revision;
      return html`
        <li key="${change.mod_revision} ${key}">
          <a href=${hrefWith(open ? {rev: "", of: ""} : {rev: change.mod_revision, of: prefix && key})} aria-expanded=${open}>
            ${kindOf(change)}
            ${prefix && html`<span class="mono name">${shown(key.slice(target.length) || key)}</span>`}
            <span class="who">${who(change.caller)}</span>
            <span class="when">${change.time && moment(change.time)} ${muted(`· revision ${number(change.mod_revision)}`)}</span>
          </a>
          ${open && html`<${Change} change=${change} compacted=${compacted} revertHref=${revertHref} newest=${newest} />`}
        </li>`;
    }
    return html`
      ${changes.length === 0 ? empty(more ? "There may be older changes." : cursor ? "No older change is kept." : "No change is kept.") : html`<ul id="changes">${changes.map(row)}</ul>`}
      ${(more || compacted > 0) && html`
        <div class="strip foot">
          ${more ? html`<a class="button" href=${hrefWith({cursor: older, rev: "", of: ""})}>Older</a>`
            : muted(`The history before revision ${number(compacted)} has been compacted.`)}
        </div>`}
      <${Freshness} source=${source} />`;
  }
  return html`
    ${cursor && html`<div class="strip"><a class="button" href=${hrefWith({cursor: "", rev: "", of: ""})}>Newest</a></div>`}
    ${loaded(source, "the history", draw)}`;
}
