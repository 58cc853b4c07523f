// The picture of the cluster. Zones stand in two rows that face each other. All links run in the band
// between the rows, so none crosses a member, and proxies hang on the outer side of their upstream.
import {duration, number} from "../lib/format.js";
import {conditionOf, nameOf} from "../lib/members.js";
import {h as svg} from "../lib/preact.js";

const CARD = {width: 200, height: 62, gap: 14};
const ZONE = {padding: 14, title: 18, gap: 56};
const PROXY = {width: 96, height: 24, gap: 8, reach: 20, most: 2};
const BAND = {few: 104, many: 150};
const MARGIN = 18;

// Names tend to differ at their ends, so it is the middle that goes.
const clip = (text, most) => text.length <= most ? text
  : `${text.slice(0, Math.floor(most / 2) - 1)}…${text.slice(-Math.ceil(most / 2))}`;
const votes = (member) => member.role === "leader" || member.role === "follower";
const widthOf = (group) => group.members.length * (CARD.width + CARD.gap) - CARD.gap + 2 * ZONE.padding;

// With a single zone there is nothing to set apart, so each member stands alone.
function groupsOf(members) {
  const zones = [...new Set(members.map((member) => member.zone))].sort();
  if (zones.length === 1) return members.map((member) => ({zone: member.zone, members: [member]}));
  return zones.map((zone) => ({zone, members: members.filter((member) => member.zone === zone)}));
}

// Gives each group its box, and returns each member's place: the middle `x` of its card, the `inner`
// edge that faces the band, and `outward`, which is -1 in the upper row and 1 in the lower.
function arrange(groups, hasProxies) {
  const split = Math.max(Math.floor(groups.length / 2), 1);
  const rows = [groups.slice(0, split), groups.slice(split)].filter((row) => row.length > 0);
  const few = groups.flatMap((group) => group.members).length <= 3;
  const gap = few ? ZONE.gap + widthOf(groups[0]) : ZONE.gap;  // Three make a triangle.
  const rowWidth = (row) => row.reduce((sum, group) => sum + widthOf(group), gap * (row.length - 1));
  const width = Math.max(...rows.map(rowWidth)) + 2 * MARGIN;
  const boxHeight = CARD.height + 2 * ZONE.padding + ZONE.title;
  const places = new Map();
  let y = 4;
  rows.forEach((row, index) => {
    const upper = index === 0;
    const proxyRoom = row.some((group) => group.members.some(hasProxies)) ? PROXY.reach + PROXY.height : 0;
    y += upper ? proxyRoom : BAND[few ? "few" : "many"];
    let x = (width - rowWidth(row)) / 2;
    for (const group of row) {
      group.box = {x, y, width: widthOf(group), height: boxHeight};
      group.titleY = upper ? y + 21 : y + boxHeight - 12;
      group.members.forEach((member, i) => places.set(member.id, {
        x: x + ZONE.padding + i * (CARD.width + CARD.gap) + CARD.width / 2,
        inner: upper ? y + boxHeight - ZONE.padding : y + ZONE.padding,
        outward: upper ? -1 : 1,
      }));
      x += widthOf(group) + gap;
    }
    y += boxHeight + (upper ? 0 : proxyRoom);
  });
  return {places, width, height: y + MARGIN};
}

const drawZone = ({zone, box, titleY}) => zone && svg("g", {class: "zone"},
  svg("title", {}, `Zone ${zone}`),
  svg("rect", {...box, rx: 14}),
  svg("text", {x: box.x + ZONE.padding + 2, y: titleY}, clip(zone, 18)));

function drawMember(member, place, status) {
  const {tone, text} = conditionOf(member, status);
  const left = place.x - CARD.width / 2;
  const top = place.outward < 0 ? place.inner - CARD.height : place.inner;
  const detail = member.sound ? `sync ${duration(member.sync_us)} · lag ${number(member.lag)}` : text;
  return svg("g", {class: `member ${member.role} ${tone}`, transform: `translate(${left} ${top})`},
    svg("title", {}, `${nameOf(member)}, ${member.role}: ${text}`),
    svg("rect", {width: CARD.width, height: CARD.height, rx: 10}),
    svg("circle", {cx: 19, cy: 21, r: 5}),
    svg("text", {class: "name", x: 32, y: 26}, clip(nameOf(member), 11)),
    svg("text", {class: "small role", x: CARD.width - 14, y: 26, "text-anchor": "end"}, member.role),
    svg("text", {class: "small detail", x: 14, y: 47}, clip(detail, 27)));
}

// Null if neither end has given an account of it. It is down if either says so.
function linkBetween(one, other) {
  const accounts = [[one, other], [other, one]]
    .flatMap(([from, to]) => from.links.filter((link) => link.peer_id === to.id));
  if (accounts.length === 0) return null;
  return {up: accounts.every((link) => link.up), time: Math.min(...accounts.map((link) => link.round_trip_us))};
}

function drawLink(from, to, link, {lead, labelled}) {
  // Each leaves its card on the side of the other, so that a card's links do not lie on each other.
  const lean = Math.max(-70, Math.min((to.x - from.x) / 7, 70));
  const [x1, x2] = [from.x + lean, to.x - lean];
  const bend = from.outward === to.outward ? Math.min(26 + Math.abs(x2 - x1) / 12, 56) : Math.abs(to.inner - from.inner) * 0.6;
  const [y1, y2] = [from.inner - from.outward * bend, to.inner - to.outward * bend];
  const middle = {x: (x1 + x2) / 2, y: (from.inner + 3 * y1 + 3 * y2 + to.inner) / 8};
  const classes = `link ${link.up ? (lead ? "lead" : "") : "down"}`;
  return {
    line: svg("g", {class: classes},
      svg("path", {d: `M${x1} ${from.inner}C${x1} ${y1} ${x2} ${y2} ${x2} ${to.inner}`})),
    label: labelled && svg("g", {class: classes},
      svg("rect", {x: middle.x - 30, y: middle.y - 10, width: 60, height: 20, rx: 10}),
      svg("text", {x: middle.x, y: middle.y + 4}, link.up ? duration(link.time) : "down")),
  };
}

// Among the voters, from the leader to everybody, and wherever two that are up have lost each other.
function drawLinks(members, places) {
  const drawn = members.flatMap((one, i) => members.slice(i + 1).flatMap((other) => {
    const link = linkBetween(one, other);
    if (!link) return [];
    const lead = one.role === "leader" || other.role === "leader";
    const surprising = !link.up && one.reachable && other.reachable;
    if (!lead && !surprising && !(votes(one) && votes(other))) return [];
    const labelled = lead || surprising || members.length <= 3;
    return drawLink(places.get(one.id), places.get(other.id), link, {lead, labelled});
  }));
  return [drawn.map((link) => link.line), drawn.map((link) => link.label)];
}

function drawProxies(member, place, names) {
  const total = Math.max(member.proxies, names.length);
  const pills = total > PROXY.most ? [`${number(total)} proxies`] : names;
  const edge = place.inner + place.outward * CARD.height;
  const near = edge + place.outward * (ZONE.padding + ZONE.title + PROXY.reach);
  const top = place.outward < 0 ? near - PROXY.height : near;
  // The feeds leave on the card's right, clear of the zone's name.
  const start = place.x + CARD.width / 2 - PROXY.width / 2;
  const turn = near - place.outward * PROXY.reach / 2;
  return pills.map((name, i) => {
    const x = start - i * (PROXY.width + PROXY.gap);
    return svg("g", {class: "proxy"},
      svg("title", {}, `${name}, fed by ${nameOf(member)}`),
      svg("path", {d: i === 0 ? `M${x} ${edge}V${near}` : `M${start} ${turn}H${x}V${near}`}),
      svg("rect", {x: x - PROXY.width / 2, y: top, width: PROXY.width, height: PROXY.height, rx: 12}),
      svg("text", {x, y: top + 16}, clip(name, 13)));
  });
}

export function drawMap(members, status) {
  const proxiesOf = (member) => status.proxies
    .filter((proxy) => proxy.upstream === member.name).map((proxy) => proxy.name || "proxy").sort().reverse();
  const groups = groupsOf(members);
  const {places, width, height} = arrange(groups, (member) => proxiesOf(member).length > 0);
  const attributes = {
    viewBox: `0 0 ${width} ${height}`,
    style: {"--width": `${width}px`},
    role: "img",
    "aria-label": "The members in their zones, with their links and proxies. The tables below say the same.",
  };
  return svg("svg", attributes,
    groups.map(drawZone),
    drawLinks(members, places),
    members.map((member) => drawProxies(member, places.get(member.id), proxiesOf(member))),
    members.map((member) => drawMember(member, places.get(member.id), status)));
}
