// One tenant: its use of its quotas, all its grants, and its tokens.
import {call} from "../../lib/api.js";
import {percentEncoded} from "../../lib/bytes.js";
import {number, size} from "../../lib/format.js";
import {refreshAll, useLive} from "../../lib/live.js";
import {href} from "../../lib/place.js";
import {html, useState} from "../../lib/preact.js";
import {rangeOf} from "../../lib/rights.js";
import {Dialog, submitting, useAction} from "../../parts/actions.js";
import {changedQuotas, quotaFields} from "../../parts/quotas.js";
import {label, name as shown} from "../../parts/text.js";
import {badge, Card, empty, facts, Freshness, loaded, meter, muted, table} from "../../parts/widgets.js";
import {Tokens} from "./tokens.js";

const PERMISSIONS = {read: "read", write: "write", readwrite: "read and write"};

const limit = (value) => value ? number(value) : muted("no limit");

function grantRow(grant, linked) {
  const {kind, begin, end} = rangeOf(grant);
  const keys = {
    prefix: () => begin ? shown(begin) : "(all keys)",
    key: () => shown(begin),
    range: () => [shown(begin), muted(" up to "), end ? shown(end) : muted("the end")],
  }[kind]();
  const link = linked && kind !== "range" && grant.permission !== "write" && href("keys", {[kind === "key" ? "key" : "in"]: begin});
  return [
    link ? html`<a class="mono" href=${link}>${keys}</a>` : html`<span class="mono">${keys}</span>`,
    kind, PERMISSIONS[grant.permission], label(grant.role),
  ];
}

function QuotaDialog({tenant, path, onClose}) {
  const [opened] = useState(tenant);
  const {run, busy, failure} = useAction();
  const save = (fields) => run(() => call("PATCH", path, {body: changedQuotas(fields)}).then(refreshAll).then(onClose));
  return html`
    <${Dialog} title="Change the quotas" onClose=${onClose}>
      <form onSubmit=${submitting(save)}>
        ${quotaFields(opened)}${failure}
        <div class="buttons"><button type="button" onClick=${onClose}>Cancel</button><button class="primary" aria-busy=${busy}>Save</button></div>
      </form>
    <//>`;
}

export function Tenant({name, rights}) {
  const path = `tenants/${percentEncoded(name)}`;
  const source = useLive(({signal}) => call("GET", path, {signal}), [name], {every: 2000});
  const [changing, setChanging] = useState(false);
  const {data: tenant} = source;
  const title = html`
    ${rights.root && html`<a href="#tenants">Tenants</a>${muted(" / ")}`}${shown(name)} ${tenant?.jail && badge("note", "jailed")}`;
  const aside = html`
    ${tenant && rights.admin && html`<button type="button" onClick=${() => setChanging(true)}>Change quotas</button>`}
    <${Freshness} source=${source} />`;
  return html`
    <${Card} id="tenant" title=${title} aside=${aside}>
      ${loaded(source, "this tenant", () => facts([
        ["Size", meter(tenant.used_bytes, tenant.max_bytes, size)],
        ["Keys", meter(tenant.used_keys, tenant.max_keys, number)],
        ["Leases", meter(tenant.used_leases, tenant.max_leases, number)],
        ["History", size(tenant.history_bytes)],
        ["Reads and writes a second", limit(tenant.rate)],
        ["Watches on each node", limit(tenant.max_watches)],
      ]))}
    <//>
    ${tenant && html`
      <${Card} id="grants" title="Grants">
        ${tenant.all_grants.length === 0 ? empty("It has no grants.")
          : table(["Keys", "Kind", "It may", "Through the role"], tenant.all_grants.map((grant) => grantRow(grant, !rights.jail)))}
      <//>
      <${Tokens} tokens=${tenant.tokens} path=${path} rights=${rights} />
      ${changing && html`<${QuotaDialog} tenant=${tenant} path=${path} onClose=${() => setChanging(false)} />`}`}`;
}
