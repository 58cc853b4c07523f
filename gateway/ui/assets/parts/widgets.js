// The small pieces that views are made of. A tone is good, warning, critical, accent or note.
import {clock, day, sentence} from "../lib/format.js";
import {useIsLive} from "../lib/live.js";
import {html} from "../lib/preact.js";

export const badge = (tone, text) => html`<span class="badge ${tone}">${text}</span>`;
export const muted = (text) => html`<span class="muted">${text}</span>`;
export const empty = (text) => html`<p class="empty">${text}</p>`;

export const moment = (time) =>
  html`<time datetime=${new Date(time).toISOString()} title=${new Date(time).toISOString()}>${muted(day(time))} ${clock(time)}</time>`;

export const Notice = ({tone, title, children}) => html`
  <div class="notice ${tone}" role=${tone === "critical" || tone === "warning" ? "alert" : "status"}>
    ${title && html`<strong>${title}</strong>`}
    ${children && html`<div>${children}</div>`}
  </div>`;

export const Card = ({id, title, aside, children}) => html`
  <section class="card" id=${id}>
    <div class="heading"><h2>${title}</h2>${aside && html`<div class="aside">${aside}</div>`}</div>
    ${children}
  </section>`;

// Pairs of a title and a value. One that is false is left out.
export const facts = (pairs) => html`
  <dl class="facts">${pairs.filter(Boolean).map(([title, value]) => html`<div><dt>${title}</dt><dd>${value}</dd></div>`)}</dl>`;

// On a narrow screen each row becomes a block, whose cells have their headings beside them. A
// heading that begins with ">" is of a column of numbers.
export function table(headings, rows, keys = []) {
  const columns = headings.map((text) => ({text: text.replace(/^>/, ""), kind: text.startsWith(">") ? "number" : null}));
  return html`
    <div class="scroll"><table>
      <thead><tr>${columns.map(({text, kind}) => html`<th scope="col" class=${kind}>${text}</th>`)}</tr></thead>
      <tbody>${rows.map((row, at) => html`
        <tr key=${keys[at]}>${row.map((cell, i) => html`
          <td data-heading=${columns[i].text} class=${columns[i].kind}><div>${cell}</div></td>`)}
        </tr>`)}
      </tbody>
    </table></div>`;
}

// The share of a quota at which the doctor warns too.
export const NEARLY_FULL = 0.9;

const bar = (share) => html`<span class="bar"><span style=${{width: `${Math.min(100 * share, 100)}%`}}></span></span>`;

// `used` against `limit`, where a limit of 0 is none.
export function meter(used, limit, format) {
  if (!limit) return html`<div class="meter">${format(used)}${muted(", no limit")}</div>`;
  const share = used / limit;
  return html`
    <div class="meter ${share >= 1 ? "critical" : share >= NEARLY_FULL ? "warning" : "accent"}">
      <span class="reading"><span>${format(used)}${muted(` of ${format(limit)}`)}</span> <b>${Math.floor(100 * share)}%</b></span>
      ${bar(share)}
    </div>`;
}

// Says how current the data in `source`, from useLive, is.
export function Freshness({source}) {
  const live = useIsLive(source);
  if (source.data === undefined) return null;
  const text = live ? "Live" : source.ownCopy ? "Possibly old" : `As of ${clock(source.asked)}`;
  return html`<span class="badge dot freshness ${live ? "good" : "warning"}">${text}</span>`;
}

// What `draw` makes of the data in `source`, or else why there is none.
export function loaded(source, what, draw) {
  const {data, error} = source;
  if (data !== undefined) return draw(data);
  if (!error) return empty(source.overdue ? "Still waiting for the cluster to answer…" : "Loading…");
  const denied = error.status === 403;
  return html`
    <${Notice} tone=${denied ? "warning" : "critical"} title=${denied ? `You may not see ${what}.` : `Cannot get ${what}.`}>
      ${sentence(error.message)}
    <//>`;
}
