// The form that adds a tenant.
import {call} from "../../lib/api.js";
import {encode, percentEncoded} from "../../lib/bytes.js";
import {go, href} from "../../lib/place.js";
import {html, useState} from "../../lib/preact.js";
import {submitting, useAction, useFocus} from "../../parts/actions.js";
import {changedQuotas, quotaFields} from "../../parts/quotas.js";
import {Card} from "../../parts/widgets.js";
import {NewToken} from "./tokens.js";

async function add(fields) {
  const name = encode(fields.name.value);
  const path = `tenants/${percentEncoded(name)}`;
  // The PUT would change a tenant that exists.
  const exists = await call("GET", path).then(() => true, (error) => error.status === 404 ? false : Promise.reject(error));
  if (exists) throw new Error("a tenant with that name exists");
  const body = {prefix: fields.prefix.value, jail: fields.jail.checked, ...changedQuotas(fields)};
  return {name, token: (await call("PUT", path, {body})).token};
}

export function NewTenant() {
  const [added, setAdded] = useState();
  const {run, busy, failure} = useAction();
  const first = useFocus();
  return html`
    <div class="narrow">
      <${Card} id="new-tenant" title="Add a tenant">
        <form class="body" onSubmit=${submitting((fields) => run(() => add(fields).then(setAdded)))}>
          <div class="fields">
            <label>Name <input name="name" ref=${first} autocomplete="off" autocapitalize="none" placeholder="shop" required /></label>
            <label>Prefix <input name="prefix" class="mono" autocomplete="off" autocapitalize="none" placeholder="shop/" required /></label>
          </div>
          <label class="check"><input name="jail" type="checkbox" /> Jail it, so that it sees its prefix as the whole keyspace</label>
          <h3>Quotas</h3>
          ${quotaFields()}${failure}
          <div class="buttons">
            <a class="button" href="#tenants">Cancel</a>
            <button class="primary" aria-busy=${busy}>Add the tenant</button>
          </div>
        </form>
      <//>
    </div>
    ${added && html`<${NewToken} token=${added.token} onClose=${() => go(href("tenants", {name: added.name}), {replace: true})} />`}`;
}
