// The frame of what is on the right of a folder, and the addresses that lead there.
import {href, place} from "../../lib/place.js";
import {html} from "../../lib/preact.js";
import {useFocus} from "../../parts/actions.js";
import {name as shown} from "../../parts/text.js";

export const folderOf = (key) => key.slice(0, key.lastIndexOf("/") + 1);

export const listedFolder = (params) => params.in ?? (params.filter || params.after ? "" : folderOf(params.key ?? ""));

// The address of another pane, beside the same listing.
export function paneHref(params = {}) {
  const present = place.get().params;
  const {filter, match, after} = present;
  return href("keys", {in: listedFolder(present), filter, match, after, ...params});
}

export function Pane({title, name, aside, children}) {
  const heading = useFocus({ifLost: true}, [place.get().params.do]);
  return html`
    <section id="pane" class="card">
      <a class="back" href=${paneHref()}>← Back to the folder</a>
      <div class="heading">
        <h2 ref=${heading} tabindex="-1">${title && `${title} `}<span class="mono">${name ? shown(name, Infinity) : "(all keys)"}</span></h2>
        ${aside}
      </div>
      ${children}
    </section>`;
}
