// The findings of `holdfast doctor`: what is wrong, and what to do about it.
import {number, sentence} from "../lib/format.js";
import {html} from "../lib/preact.js";
import {advice} from "../parts/text.js";
import {badge, Card, Notice} from "../parts/widgets.js";

export const problemsOf = (status) => status.findings.filter(({severity}) => severity !== "note");

export const finding = ({severity, code, problem, remedy}) => html`
  <${Notice} tone=${severity} title=${[badge(severity, sentence(severity)), sentence(problem), html`<span class="code mono muted">${code}</span>`]}>
    ${advice(remedy)}
  <//>`;

export const Doctor = ({status, rights}) => html`
  <${Card} id="findings" title="What the doctor finds" aside=${!rights.root && "Only root is told of proxies and other tenants"}>
    ${problemsOf(status).length === 0 && status.leader !== "0" && html`
      <${Notice} tone="good" title="The cluster has no problems.">
        ${status.voters > 0 && `${number(status.sound_voters)} of ${number(status.voters)} voters are sound, and ${number(status.failures_tolerated)} may fail.`}
      <//>`}
    ${status.findings.map(finding)}
  <//>`;
