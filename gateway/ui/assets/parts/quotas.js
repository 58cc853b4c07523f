// A tenant's quotas: the notice that one is full or nearly so, and the fields that set them.
import {call} from "../lib/api.js";
import {encode, percentEncoded} from "../lib/bytes.js";
import {number, size} from "../lib/format.js";
import {useLive} from "../lib/live.js";
import {html} from "../lib/preact.js";
import {NEARLY_FULL, Notice} from "./widgets.js";

const WHEN_FULL = {
  bytes: ["space", "Writes that need more space are refused.", "Delete keys or shorten values"],
  keys: ["keys", "New keys are refused.", "Delete keys that you no longer need"],
  leases: ["leases", "New leases and locks are refused.", "Revoke leases or let them expire"],
};

// The viewer's quotas that are full or nearly so, the full first, each as {resource, left}. Writes
// are refused before the last byte is used, so a quota of space is hardly ever quite full.
export function useScarceQuotas(rights) {
  const name = rights?.tenant && rights.user;
  const {data: tenant} = useLive(async ({signal}) => name ? call("GET", `tenants/${percentEncoded(encode(name))}`, {signal}) : {final: true},
    [name], {every: 3000});
  const full = rights?.full_quotas ?? [];
  const nearly = Object.keys(WHEN_FULL).flatMap((resource) => {
    const [used, limit] = [tenant?.[`used_${resource}`], tenant?.[`max_${resource}`]];
    return !full.includes(resource) && used >= NEARLY_FULL * limit && used < limit ? {resource, left: limit - used} : [];
  });
  return [...full.map((resource) => ({resource, left: 0})), ...nearly];
}

export const ScarceQuotas = ({quotas, user}) => quotas.map(({resource, left}) => {
  const [what, effect, remedy] = WHEN_FULL[resource];
  const state = left === 0 ? `is full. ${effect}`
    : `is nearly full, with ${(resource === "bytes" ? size : number)(left)} left. Whatever needs more is refused.`;
  return html`
    <${Notice} tone=${left === 0 ? "critical" : "warning"} title="Your quota of ${what} ${state}">
      ${remedy}, or ask an operator to raise it with <code>holdfast tenant set ${user} --max-${resource} N</code>.
      ${" "}<a href="#tenants">See your use.</a>
    <//>`;
});

const FIELDS = [
  {name: "max_bytes", title: "Size, in MiB", unit: 1 << 20},
  {name: "max_keys", title: "Keys"},
  {name: "max_leases", title: "Leases"},
  {name: "max_watches", title: "Watches on each node"},
  {name: "rate", title: "Reads and writes a second"},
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
