// The cluster view: all of it is drawn from one answer of /v1/status.
import {badge, empty, html, notice, show, span, table} from "./dom.js";
import {duration, label, number, plural, size} from "./format.js";
import {drawMap} from "./map.js";
import {conditionOf, nameOf} from "./members.js";

const MAX_PROXY_ROWS = 200;
const SEVERITIES = {critical: "Critical", warning: "Warning", note: "Note"};

function finding({severity, problem, remedy}) {
  // Remedies put commands between backticks.
  const parts = remedy.split("`").map((part, i) => i % 2 === 1 ? html("code", {}, part) : part);
  return notice(severity, SEVERITIES[severity] ?? severity, problem[0].toUpperCase() + problem.slice(1), parts);
}

const figure = (title, value, detail, tone = "") =>
  html("div", {class: "card"}, html("dt", {}, title), html("dd", {class: `figure ${tone}`}, value),
    html("dd", {class: "aside"}, detail));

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
  const answering = member.id === status.member_id;
  const measured = [
    number(member.lag),
    answering ? span("muted", "answering") : duration(member.round_trip_us),
    duration(member.sync_us),
    span("mono", member.digest.slice(0, 8) || "–"),
    member.version,
  ];
  return [
    html("strong", {}, label(nameOf(member))), label(member.zone), member.role, badge(tone, text),
    ...measured.map((cell) => member.reachable ? cell : span("muted", "–")),
    span("mono muted", member.client_urls.join(" ")),
  ];
}

function proxies(status) {
  if (status.viewer && !status.viewer.root) return empty("Only root may list the proxies.");
  if (status.proxies.length === 0) return empty("No proxy is connected.");
  const shown = status.proxies.toSorted((a, b) => a.name.localeCompare(b.name)).slice(0, MAX_PROXY_ROWS);
  const more = status.proxies.length - shown.length;
  return [
    table(["Proxy", "Zone", "Upstream", "Revisions behind", "Version", "Address"], shown.map((proxy) => [
      html("strong", {}, label(proxy.name)), label(proxy.zone), label(proxy.upstream), number(proxy.lag),
      label(proxy.version), span("mono muted", proxy.address),
    ])),
    more > 0 && empty(`And ${number(more)} more, which holdfast status lists.`),
  ];
}

export function drawCluster(status) {
  const members = status.members.toSorted((a, b) => nameOf(a).localeCompare(nameOf(b), "en", {numeric: true}));
  const isNote = ({severity}) => severity === "note";
  show("findings", status.findings.filter((each) => !isNote(each)).map(finding));
  show("notes", status.findings.filter(isNote).map(finding));
  show("figures", figures(status));
  show("map", members.length > 0 ? drawMap(members, status) : empty(`The upstream is ${status.version}.`));
  const {timeouts} = status;
  show("timeouts", timeouts && `heartbeat ${duration(timeouts.heartbeat_us)} · election timeout ` +
    `${duration(timeouts.election_us)} · ${timeouts.reason.split(":")[0]}`);
  show("members", table(
    ["Member", "Zone", "Role", "State", "Lag", "Round trip", "Disk sync", "Digest", "Version", "Client URLs"],
    members.map((member) => memberRow(member, status))));
  show("proxies", proxies(status));
}
