// The data of `holdfast top`: who uses the cluster, and how much.
import {call} from "../lib/api.js";
import {bytesOf} from "../lib/bytes.js";
import {duration, number, period, size} from "../lib/format.js";
import {useLive} from "../lib/live.js";
import {go, href, hrefWith} from "../lib/place.js";
import {html} from "../lib/preact.js";
import {name} from "../parts/text.js";
import {Card, empty, Freshness, loaded, muted, Notice, table} from "../parts/widgets.js";

const SORTS = ["load", "calls", "bytes", "time", "watches", "refusals"];

const userOf = (row) => bytesOf(row, "user") ? html`<strong>${name(bytesOf(row, "user"), 80)}</strong>` : muted("anonymous");

function usage(rows, headings, cellsOf) {
  if (rows.length === 0) return empty("There were no calls.");
  return table([...headings, ">Calls", ">Refused", ">Slow", ">Received", ">Sent", ">Time", ">Watches"], rows.map((row) => [
    ...cellsOf(row), number(row.calls), number(row.refusals), number(row.slow_calls),
    size(row.received_bytes), size(row.sent_bytes), duration(row.time_us), number(row.watches),
  ]));
}

const caller = (row) => [
  html`<span class="mono">${name(bytesOf(row, "address"))}</span>`, userOf(row),
  html`<span class="mono muted">${name(bytesOf(row, "proxy"))}</span>`,
];

function prefix(row) {
  const folder = bytesOf(row, "prefix");
  return [html`<a class="mono" href=${href("keys", {in: folder})}>${folder ? name(folder, 80) : "(all keys)"}</a>`, userOf(row)];
}

export function Top({params, rights}) {
  const sort = SORTS.includes(params.sort) ? params.sort : SORTS[0];
  const source = useLive(({signal}) => call("GET", "top", {query: {sort}, signal}), [sort], {every: 2000});
  const {data} = source;
  const aside = html`
    <label>Busiest by${" "}
      <select id="sort" value=${sort} onChange=${(event) => go(hrefWith({sort: event.target.value}), {replace: true})}>
        ${SORTS.map((each) => html`<option value=${each}>${each}</option>`)}
      </select>
    </label>
    <${Freshness} source=${source} />`;
  return html`
    ${data?.members.filter(({problem}) => problem).map((member) => html`
      <${Notice} tone="warning" title="The calls at ${member.name} are not counted.">${member.problem}<//>`)}
    <${Card} id="top-users" title="${rights.root ? "Tenants and users" : "Your use"}${data ? `, in the last ${period(data.seconds)}` : ""}" aside=${aside}>
      ${loaded(source, "the use of the cluster", () => usage(data.tenants, ["User"], (row) => [userOf(row)]))}
    <//>
    ${data && html`
      <${Card} id="top-callers" title="Callers">${usage(data.callers, ["Address", "User", "Through the proxy at"], caller)}<//>
      <${Card} id="top-prefixes" title="Prefixes">${usage(data.prefixes, ["Prefix", "User"], prefix)}<//>`}`;
}
