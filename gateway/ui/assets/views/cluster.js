// The cluster: all of it is drawn from one answer of /v1/status.
import {duration, number, plural, size} from "../lib/format.js";
import {byName, conditionOf, nameOf, originsOf} from "../lib/members.js";
import {html} from "../lib/preact.js";
import {label} from "../parts/text.js";
import {badge, Card, empty, muted, Notice, table} from "../parts/widgets.js";
import {finding, problemsOf} from "./doctor.js";
import {drawMap} from "./map.js";

const MAX_PROXY_ROWS = 200;

const figure = (title, value, detail, tone = "") =>
  html`<div class="card"><dt>${title}</dt><dd class="figure ${tone}">${value}</dd><dd class="aside">${detail}</dd></div>`;

function margin(status) {
  const spare = status.failures_tolerated;
  const voters = `${status.sound_voters} of ${status.voters} voters are sound`;
  if (status.leader === "0") return figure("Can survive", "Nothing", "it has no leader", "critical");
  return spare === 0 ? figure("Can survive", "No more", voters, "warning")
    : figure("Can survive", plural(spare, "failure"), voters, "good");
}

function replicas(status) {
  const digests = status.members.map((member) => member.digest).filter(Boolean);
  if (digests.length < 2) return figure("Replicas", "–", "no two to compare");
  const detail = `${digests.length} of ${status.members.length}, at index ${number(status.digest_index)}`;
  return new Set(digests).size === 1 ? figure("Replicas", "Equal", detail)
    : figure("Replicas", "Different", detail, "critical");
}

function figures(status) {
  const leader = status.members.find((member) => member.id === status.leader);
  const term = `term ${number(status.raft_term)}`;
  const quota = status.quota_bytes;
  return [
    status.leader === "0" ? figure("Leader", "None", term, "critical")
      : figure("Leader", label(leader ? nameOf(leader) : status.leader), term),
    status.voters > 0 && [margin(status), replicas(status)],
    figure("Revision", number(status.revision),
      status.compacted_revision > 0 ? `compacted to ${number(status.compacted_revision)}` : "never compacted"),
    figure("Store", size(status.state_bytes),
      quota > 0 ? `${Math.floor(100 * status.state_bytes / quota)}% of ${size(quota)}` : "no quota"),
  ];
}

function memberRow(member, status) {
  const {tone, text} = conditionOf(member, status);
  const measured = [
    number(member.lag),
    member.id === status.member_id ? muted("answering") : duration(member.round_trip_us),
    duration(member.sync_us),
    html`<span class="mono">${member.digest.slice(0, 8) || "–"}</span>`,
    member.version,
  ];
  return [
    html`<strong>${label(nameOf(member))}</strong>`, label(member.zone), member.role, badge(tone, text),
    ...measured.map((cell) => member.reachable ? cell : muted("–")),
    originsOf(member).map((origin) => html`<a class="mono" href="${origin}/ui/">${origin}</a>${" "}`),
  ];
}

function proxies(status) {
  if (status.proxies.length === 0) return empty("No proxy is connected.");
  const shown = status.proxies.toSorted((a, b) => a.name.localeCompare(b.name)).slice(0, MAX_PROXY_ROWS);
  const more = status.proxies.length - shown.length;
  return [
    table(["Proxy", "Zone", "Upstream", "Revisions behind", "Version", "Address"], shown.map((proxy) => [
      html`<strong>${label(proxy.name)}</strong>`, label(proxy.zone), label(proxy.upstream), number(proxy.lag),
      label(proxy.version), html`<span class="mono muted">${proxy.address}</span>`,
    ])),
    more > 0 && empty(`And ${number(more)} more, which holdfast status lists.`),
  ];
}

const LEGEND = html`
  <span class="legend" aria-hidden="true">
    <span class="lead">leader's link</span><span>other link</span><span class="down">broken</span><span class="feed">proxy's feed</span>
  </span>`;

export function Cluster({status, rights}) {
  const members = byName(status.members);
  const {timeouts} = status;
  const timing = timeouts && `heartbeat ${duration(timeouts.heartbeat_us)} · election timeout ` +
    `${duration(timeouts.election_us)} · ${timeouts.reason.split(":")[0]}`;
  return html`
    <div id="findings">${problemsOf(status).map(finding)}</div>
    ${rights.etcd && status.warnings.map((text) => html`<${Notice} tone="warning" title=${text} />`)}
    <dl id="figures">${figures(status)}</dl>
    ${members.length === 0 ? empty(`The upstream is ${status.version}.`) : html`
      <${Card} id="map" title="Zones, members and proxies" aside=${LEGEND}><div class="scroll">${drawMap(members, status)}</div><//>
      <${Card} id="members" title="Members" aside=${timing}>
        ${table(["Member", "Zone", "Role", "State", "Lag", "Round trip", "Disk sync", "Digest", "Version", "Console"],
          members.map((member) => memberRow(member, status)), members.map((member) => member.id))}
      <//>`}
    ${rights.root && html`<${Card} id="proxies" title="Proxies">${proxies(status)}<//>`}`;
}
