// A tenant's tokens, and issuing and revoking them.
import {call} from "../../lib/api.js";
import {encode} from "../../lib/bytes.js";
import {period} from "../../lib/format.js";
import {refreshAll} from "../../lib/live.js";
import {html, useState} from "../../lib/preact.js";
import {Confirm, CopyButton, Dialog, submitting, useAction} from "../../parts/actions.js";
import {label} from "../../parts/text.js";
import {badge, Card, empty, moment, muted, table} from "../../parts/widgets.js";

const LIFETIMES = [["Never", ""], ["In an hour", 3600], ["In a day", 86400], ["In 30 days", 30 * 86400], ["In a year", 365 * 86400]];

export const NewToken = ({token, onClose}) => html`
  <${Dialog} title="The new token" onClose=${onClose}>
    <p>Copy it now. It cannot be shown again.</p>
    <pre id="new-token">${token}</pre>
    <div class="buttons"><${CopyButton} text=${() => token} /><button type="button" class="primary" onClick=${onClose}>Done</button></div>
  <//>`;

function Issue({path, onClose}) {
  const [token, setToken] = useState();
  const {run, busy, failure} = useAction();
  const issue = (fields) => run(async () => {
    const query = {label: encode(fields.label.value), ttl: fields.ttl.value, read_only: fields.read_only.checked};
    setToken((await call("POST", `${path}/tokens`, {query})).token);
    refreshAll();
  });
  if (token) return html`<${NewToken} token=${token} onClose=${onClose} />`;
  return html`
    <${Dialog} title="Issue a token" onClose=${onClose}>
      <form onSubmit=${submitting(issue)}>
        <div class="fields">
          <label>Label <input name="label" autocomplete="off" placeholder="what it is for" /></label>
          <label>Expires <select name="ttl">${LIFETIMES.map(([text, seconds]) => html`<option value=${seconds}>${text}</option>`)}</select></label>
        </div>
        <label class="check"><input name="read_only" type="checkbox" /> Read-only</label>
        ${failure}
        <div class="buttons"><button type="button" onClick=${onClose}>Cancel</button><button class="primary" aria-busy=${busy}>Issue</button></div>
      </form>
    <//>`;
}

export function Tokens({tokens, path, rights}) {
  const [issuing, setIssuing] = useState(false);
  const [doomed, setDoomed] = useState();
  const row = (token) => [
    html`<span class="mono">${token.id}</span> ${token.id === rights.token_id && badge("accent", "in use here")}`,
    label(token.label),
    token.read_only ? "read-only" : "all the tenant's",
    token.created ? moment(1000 * token.created) : muted("unknown"),
    token.ttl ? `in ${period(token.ttl)}` : muted("never"),
    !rights.read_only && html`<button type="button" aria-label="Revoke ${token.label || token.id}" onClick=${() => setDoomed(token)}>Revoke</button>`,
  ];
  const revoke = () => call("DELETE", `${path}/tokens/${doomed.id}`).then(refreshAll);
  return html`
    <${Card} id="tokens" title="Tokens" aside=${rights.may_issue_tokens && html`<button type="button" onClick=${() => setIssuing(true)}>Issue a token</button>`}>
      ${tokens.length === 0 ? empty("It has no tokens.")
        : table(["Id", "Label", "Rights", "Created", "Expires", ">"], tokens.map(row), tokens.map(({id}) => id))}
    <//>
    ${issuing && html`<${Issue} path=${path} onClose=${() => setIssuing(false)} />`}
    ${doomed && html`
      <${Confirm} title="Revoke this token?" verb="Revoke the token" action=${revoke} onClose=${() => setDoomed()}>
        <p>Whatever uses <span class="mono">${doomed.id}</span> ${doomed.label && html`(${label(doomed.label)}) `}is refused at once. This cannot be undone.</p>
      <//>`}`;
}
