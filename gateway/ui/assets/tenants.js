// Tenants against their quotas: all of them for root, and its own for a tenant.
import {poll} from "./api.js";
import {badge, empty, html, meter, refusal, show, span, table} from "./dom.js";
import {bytesOf, label, number, size, visible} from "./format.js";

const MAX_ROWS = 500;

const fullness = (tenant) => Math.max(...["bytes", "keys", "leases"].map((resource) =>
  tenant[`max_${resource}`] ? tenant[`used_${resource}`] / tenant[`max_${resource}`] : 0));
const limit = (value) => value ? number(value) : span("muted", "no limit");

const row = (tenant) => [
  [html("strong", {}, label(tenant.name)), " ", tenant.jail && badge("note", "jailed"),
    html("div", {class: "mono muted"}, visible(bytesOf(tenant, "prefix")))],
  meter(tenant.used_bytes, tenant.max_bytes, size),
  meter(tenant.used_keys, tenant.max_keys, number),
  meter(tenant.used_leases, tenant.max_leases, number),
  limit(tenant.rate),
  limit(tenant.max_watches),
];

function draw(tenants) {
  if (tenants.length === 0) {
    return show("tenant-list", empty(["There are no tenants. ", html("code", {}, "holdfast tenant add"), " makes one."]));
  }
  const shown = tenants.toSorted((a, b) => fullness(b) - fullness(a)).slice(0, MAX_ROWS);
  show("tenant-list", table(["Tenant", "Size", "Keys", "Leases", "Most writes a second", "Most watches"], shown.map(row)),
    tenants.length > shown.length && empty(`And ${number(tenants.length - shown.length)} more.`));
}

export function runTenants(signal, viewer) {
  const own = viewer.tenant && !viewer.root;
  show("tenant-list", empty("Loading…"));
  poll(own ? `v1/tenants/${encodeURIComponent(viewer.user)}` : "v1/tenants", signal,
    (answer) => draw(own ? [answer] : answer.tenants),
    (error) => show("tenant-list", refusal("the tenants", error)));
}
