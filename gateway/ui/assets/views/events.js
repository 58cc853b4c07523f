// The record of events, the newest first.
import {call} from "../lib/api.js";
import {useLive} from "../lib/live.js";
import {html} from "../lib/preact.js";
import {Filter, matches} from "../parts/actions.js";
import {label} from "../parts/text.js";
import {badge, Card, empty, Freshness, loaded, moment, table} from "../parts/widgets.js";

const TONES = {error: "critical", warn: "warning"};

const row = ({time, member, kind, level, text}) => [
  moment(time),
  html`<strong>${label(member)}</strong>`,
  badge(TONES[level] ?? (["election", "handover"].includes(kind) ? "accent" : "note"), kind),
  text,
];

export function Events({params: {filter}}) {
  const source = useLive(({signal}) => call("GET", "events", {signal}), [], {every: 2000});
  const aside = html`<${Filter} filter=${filter} label="Filter: election, m2, disk…" /><${Freshness} source=${source} />`;
  return html`
    <${Card} id="events" title="What the cluster did, and why" aside=${aside}>
      ${loaded(source, "the events", ({events}) => {
        const found = events.filter(({member, kind, level, text}) => matches(`${member} ${kind} ${level} ${text}`, filter)).reverse();
        return found.length === 0 ? empty("No event matches.")
          : table(["Local time", "Member", "Kind", "What happened"], found.map(row), found.map(({id}) => id));
      })}
    <//>`;
}
