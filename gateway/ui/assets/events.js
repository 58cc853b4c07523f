// The record of events, the newest first.
import {poll} from "./api.js";
import {badge, byId, empty, html, refusal, show, span, table} from "./dom.js";
import {clock, label} from "./format.js";

const TONES = {error: "critical", warn: "warning"};

function row(event) {
  const time = new Date(event.time);
  const tone = TONES[event.level] ?? (["election", "handover"].includes(event.kind) ? "accent" : "note");
  return [
    html("time", {datetime: event.time, title: event.time},
      span("muted", time.toLocaleDateString("en-GB", {day: "numeric", month: "short"}), " "),
      clock(time), span("muted", event.time.slice(-5, -1))),
    html("strong", {}, label(event.member)),
    badge(tone, event.kind),
    event.text,
  ];
}

export function runEvents(signal) {
  let events = null;
  const filter = byId("event-filter");
  const draw = () => {
    if (!events) return;
    const words = filter.value.toLowerCase().split(" ");
    const found = events.filter(({member, kind, level, text}) =>
      words.every((word) => `${member} ${kind} ${level} ${text}`.toLowerCase().includes(word)));
    show("event-list", found.length === 0 ? empty("No event matches.")
      : table(["Local time", "Member", "Kind", "What happened"], found.map(row)));
  };
  show("event-list", empty("Loading…"));
  filter.addEventListener("input", draw, {signal});
  poll("v1/events", signal, (answer) => {
    events = answer.events.toReversed();
    draw();
  }, (error) => {
    // In an outage the last events are the most wanted, and the banner says that they are old.
    const outage = error.status === 0 || error.status === 503;
    if (events && outage) return;
    events = null;
    show("event-list", refusal("the events", error));
  });
}
