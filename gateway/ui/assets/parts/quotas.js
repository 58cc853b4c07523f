// A tenant's quotas: the notice that one is full, and the fields that set them.
import {html} from "../lib/preact.js";
import {Notice} from "./widgets.js";

const WHEN_FULL = {
  bytes: ["space", "Writes that need more space are refused.", "Delete keys or shorten values"],
  keys: ["keys", "New keys are refused.", "Delete keys that you no longer need"],
  leases: ["leases", "New leases and locks are refused.", "Revoke leases or let them expire"],
};

export const FullQuotas = ({rights}) => (rights.full_quotas ?? []).map((resource) => {
  const [what, effect, remedy] = WHEN_FULL[resource];
  return html`
    <${Notice} tone="critical" title="Your quota of ${what} is full. ${effect}">
      ${remedy}, or ask an operator to raise it with <code>holdfast tenant set ${rights.user} --max-${resource}</code>.
      ${" "}<a href="#tenants">See your use.</a>
    <//>`;
});

const FIELDS = [
  {name: "max_bytes", title: "Size, in MiB", unit: 1 << 20},
  {name: "max_keys", title: "Keys"},
  {name: "max_leases", title: "Leases"},
  {name: "max_watches", title: "Watches on each node"},
  {name: "rate", title: "Writes a second"},
];

export const quotaFields = (tenant = {}) => html`
  <div class="fields">${FIELDS.map(({name, title, unit}) => html`
    <label>${title}
      <input name=${name} type="number" min="0" max=${2 ** 53 / (unit ?? 1) - 1} step=${unit ? "any" : 1} placeholder="no limit"
        defaultValue=${tenant[name] ? tenant[name] / (unit ?? 1) : ""} />
    </label>`)}
  </div>`;

// Only those that were changed, so as not to undo what somebody else has set meanwhile.
export const changedQuotas = (fields) => Object.fromEntries(FIELDS
  .filter(({name}) => fields[name].value !== fields[name].defaultValue)
  .map(({name, unit = 1}) => [name, Math.ceil(Number(fields[name].value) * unit)]));
