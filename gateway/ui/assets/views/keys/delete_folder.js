// Deleting every key under a prefix, after showing how many there are.
import {call} from "../../lib/api.js";
import {bytesOf} from "../../lib/bytes.js";
import {number, plural} from "../../lib/format.js";
import {refreshAll, useLive} from "../../lib/live.js";
import {html, useState} from "../../lib/preact.js";
import {useAction} from "../../parts/actions.js";
import {name as shown} from "../../parts/text.js";
import {empty, loaded, Notice} from "../../parts/widgets.js";
import {paneHref} from "./pane.js";
import {readKeys} from "./store.js";

const EXAMPLES = 8;

// It deletes no key that was created after the count.
async function deleteCounted(folder, counted) {
  const keys = {key_base64: btoa(folder), prefix: true};
  const body = {if: [{...keys, op: "<", create_revision: counted.revision + 1}], then: [{delete: keys}]};
  const {succeeded, revision, results} = await call("POST", "txn", {body});
  await refreshAll();
  if (!succeeded) throw new Error("keys have been added since they were counted. This is the new count.");
  return {revision, count: results[0].delete.deleted};
}

export function DeleteFolder({target: folder, rights}) {
  const query = {key: folder, keys: true, limit: EXAMPLES};
  const source = useLive(({signal}) => readKeys(query, {signal}), [folder], {every: Infinity});
  const [deleted, setDeleted] = useState();
  const {run, busy, failure} = useAction();
  if (deleted) {
    return html`
      <${Notice} tone="good" title="Deleted ${plural(deleted.count, "key")}.">
        ${!rights.etcd && deleted.count > 0 && html`<a href=${paneHref({do: "revert", to: deleted.revision - 1})}>Undo</a>`}
      <//>`;
  }
  return html`${failure}${loaded(source, "the count", (counted) => counted.count === 0 ? empty("There are no keys here.") : html`
    <div class="body">
      <p id="count">This deletes <strong>${plural(counted.count, "key")}</strong>, in this folder and all below it, whatever the filter shows.</p>
      <ul class="examples mono">
        ${counted.kvs.map((kv) => html`<li>${shown(bytesOf(kv, "key"))}</li>`)}
        ${counted.more && html`<li class="muted">and ${number(counted.count - counted.kvs.length)} more</li>`}
      </ul>
      <div class="buttons">
        <a class="button" href=${paneHref()}>Cancel</a>
        <button type="button" class="danger" aria-busy=${busy}
          onClick=${() => run(() => deleteCounted(folder, counted).then(setDeleted))}>Delete ${plural(counted.count, "key")}</button>
      </div>
    </div>`)}`;
}
