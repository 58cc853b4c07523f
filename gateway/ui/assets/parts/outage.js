// What is said when the node that served the page cannot be asked, with a way to the other members.
import {clock, sentence} from "../lib/format.js";
import {byName, nameOf, originsOf} from "../lib/members.js";
import {html} from "../lib/preact.js";
import {label} from "./text.js";

const MEMBERS_ITEM = "holdfast-members";

// They are kept for a later visit too, at which this node may be unable to name them. Anybody may
// ask a member for these URLs.
export function rememberMembers(status) {
  const members = byName(status.members).filter((member) => member.role !== "learner")
    .flatMap((member) => originsOf(member).map((origin) => ({name: nameOf(member), origin})));
  localStorage.setItem(MEMBERS_ITEM, JSON.stringify(members));
}

// Each link leads to the present view. No credentials go with it.
export function OtherMembers() {
  const others = JSON.parse(localStorage.getItem(MEMBERS_ITEM) ?? "[]").filter(({origin}) => origin !== location.origin);
  return others.length > 0 && html`
    <p class="others">Go on at another member: ${others.map(({name, origin}) => html`
      <a href="${origin}/ui/${location.hash}"><b>${label(name)}</b> ${new URL(origin).host}</a>`)}
    </p>`;
}

export const Outage = ({source: {error, asked}}) => html`
  <div id="outage" role="alert">
    <p>
      <strong>${error ? sentence(error.message) : `${location.host} is not answering`}.</strong>
      ${asked && ` What you see is from ${clock(asked)}.`} Trying again…
    </p>
    <${OtherMembers} />
  </div>`;
