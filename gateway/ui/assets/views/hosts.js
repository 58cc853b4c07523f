// The hosts and their certificates, those that expire soonest first.
import {call} from "../lib/api.js";
import {number, period} from "../lib/format.js";
import {useLive} from "../lib/live.js";
import {nameOf} from "../lib/members.js";
import {html} from "../lib/preact.js";
import {Filter, matches} from "../parts/actions.js";
import {label} from "../parts/text.js";
import {badge, Card, empty, Freshness, loaded, moment, muted, table} from "../parts/widgets.js";

const MAX_ROWS = 500;

// Nodes that have not enrolled say themselves when their certificates end.
function connectedHosts(status) {
  const host = (role) => (node) =>
    ({name: role === "member" ? nameOf(node) : node.name, role, address: node.address ?? "", ...node.tls});
  return [...status.members.map(host("member")), ...status.proxies.map(host("proxy"))].filter((each) => each.expires_at);
}

function stateOf(host, now) {
  if (host.revoked) return badge("note", "revoked");
  if (host.expires_at <= now) return badge("critical", "expired");
  if (host.unfit) return badge("critical", host.unfit);
  if (host.expires_at - now < host.valid_for / 4) return badge("warning", "renewal overdue");
  return host.expiring ? badge("warning", "expires soon") : badge("good", "valid");
}

function row(host, now) {
  const left = host.expires_at - now;
  return [
    html`<strong>${label(host.name)}</strong>`, host.role || muted("–"), stateOf(host, now),
    host.expires_at ? [left > 0 ? `in ${period(left)}` : `${period(-left)} ago`, muted(" · "), moment(1000 * host.expires_at)] : muted("–"),
    host.valid_for ? "by itself" : muted(host.revoked ? "–" : "by an operator"),
    html`<span class="mono muted">${host.address || "–"}</span>`,
  ];
}

export function Hosts({params: {filter}, status}) {
  const source = useLive(({signal}) => call("GET", "hosts", {signal}), [], {every: 3000, costly: true});
  function draw({hosts, now}) {
    // What a node says of the certificate that it uses counts for more than the one that it was given.
    const connected = connectedHosts(status);
    const own = new Map(connected.map(({name, expires_at, unfit}) => [name, {expires_at, unfit}]));
    const enrolled = new Set(hosts.map(({name}) => name));
    const all = [...hosts.map((host) => ({...host, ...own.get(host.name)})), ...connected.filter(({name}) => !enrolled.has(name))];
    if (all.length === 0) return empty(html`No host has a certificate. The guide to TLS says how hosts enrol.`);
    const found = all.filter(({name, role, address}) => matches(`${name} ${role} ${address}`, filter))
      .sort((a, b) => Boolean(a.revoked) - Boolean(b.revoked) || a.expires_at - b.expires_at || a.name.localeCompare(b.name));
    if (found.length === 0) return empty("No host matches.");
    return [
      table(["Host", "Role", "Certificate", "Expires", "Renewed", "Address"], found.slice(0, MAX_ROWS).map((host) => row(host, now))),
      found.length > MAX_ROWS && empty(`And ${number(found.length - MAX_ROWS)} more, which the filter finds.`),
    ];
  }
  const aside = html`<${Filter} filter=${filter} label="Filter by name, role or address" /><${Freshness} source=${source} />`;
  return html`<${Card} id="hosts" title="Hosts and their certificates" aside=${aside}>${loaded(source, "the hosts", draw)}<//>`;
}
