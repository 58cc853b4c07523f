// All tenants against their quotas, the fullest first.
import {call} from "../../lib/api.js";
import {bytesOf, encode, listOf} from "../../lib/bytes.js";
import {number, size} from "../../lib/format.js";
import {useLive} from "../../lib/live.js";
import {href} from "../../lib/place.js";
import {html} from "../../lib/preact.js";
import {Filter, matches} from "../../parts/actions.js";
import {label, name} from "../../parts/text.js";
import {badge, Card, empty, Freshness, loaded, meter, table} from "../../parts/widgets.js";

const MAX_ROWS = 200;

const fullness = (tenant) => Math.max(...["bytes", "keys", "leases"].map((resource) =>
  tenant[`max_${resource}`] ? tenant[`used_${resource}`] / tenant[`max_${resource}`] : 0));

const row = (tenant) => [
  html`<a href=${href("tenants", {name: encode(tenant.name)})}><strong>${label(tenant.name)}</strong></a> ${tenant.jail && badge("note", "jailed")}`,
  [bytesOf(tenant, "prefix"), ...listOf(tenant, "write_prefixes")].map((prefix) => html`<div class="mono">${name(prefix, 60)}</div>`),
  meter(tenant.used_bytes, tenant.max_bytes, size),
  meter(tenant.used_keys, tenant.max_keys, number),
  meter(tenant.used_leases, tenant.max_leases, number),
  number(tenant.tokens.length),
];

export function TenantList({filter, rights}) {
  const source = useLive(({signal}) => call("GET", "tenants", {signal}), [], {every: 2000, costly: true});
  function draw({tenants}) {
    const found = tenants.filter((tenant) => matches(`${tenant.name} ${tenant.prefix ?? ""}`, filter))
      .sort((a, b) => fullness(b) - fullness(a));
    if (found.length === 0) return empty(filter ? "No tenant matches." : "There are no tenants.");
    const shown = found.slice(0, MAX_ROWS);
    return [
      table(["Tenant", "Owns", "Size", "Keys", "Leases", ">Tokens"], shown.map(row), shown.map((tenant) => tenant.name)),
      found.length > MAX_ROWS && empty(`And ${number(found.length - MAX_ROWS)} more, which the filter finds.`),
    ];
  }
  const aside = html`
    <${Filter} filter=${filter} label="Filter by name or prefix" />
    ${rights.admin && html`<a class="button primary" href=${href("tenants", {do: "new"})}>Add a tenant</a>`}
    <${Freshness} source=${source} />`;
  return html`<${Card} id="tenants" title="Tenants, the fullest first" aside=${aside}>${loaded(source, "the tenants", draw)}<//>`;
}
