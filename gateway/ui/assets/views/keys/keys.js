// Chooses among the views of keys. A folder is on the left, and on the right is what is done in it.
//
//   in=PREFIX              the folder; without it, that of the key
//   filter, match, after   which of its names are listed
//   key=KEY                a key; without it, `do` is about the folder
//   do                     edit, new, delete, history or revert
//   cursor, rev, of        a history's page, and the revision and key of the change that is open
//   to=REVISION            what a revert goes back to
import {html} from "../../lib/preact.js";
import {DeleteFolder} from "./delete_folder.js";
import {NewKey} from "./editor.js";
import {Folder} from "./folder.js";
import {History} from "./history.js";
import {Key} from "./key.js";
import {listedFolder, Pane} from "./pane.js";
import {Revert} from "./revert.js";

const HINTS = html`
  <section class="card hints">
    <p>Choose a key to see its value and its history.</p>
    <p><kbd>/</kbd> filters · <kbd>↑</kbd> <kbd>↓</kbd> move · <kbd>Enter</kbd> opens · <kbd>←</kbd> goes up a folder</p>
  </section>`;

function aboutFolder(folder, params, rights) {
  const pane = (title, View) => html`
    <${Pane} key="${params.do} ${folder}" title=${title} name=${folder}>
      <${View} target=${folder} prefix params=${params} rights=${rights} />
    <//>`;
  const changeable = rights.mayChange(folder, {prefix: true});
  if (params.do === "new" && rights.mayCreateIn(folder)) return pane("New key in", NewKey);
  if (params.do === "history") return pane("History of", History);
  if (params.do === "revert" && changeable) return pane("Revert", Revert);
  if (params.do === "delete" && changeable && folder) return pane("Delete", DeleteFolder);
  return null;
}

export function Keys({params, rights}) {
  const folder = listedFolder(params);
  const pane = params.key ? html`<${Key} key=${params.key} name=${params.key} params=${params} rights=${rights} />`
    : aboutFolder(folder, params, rights);
  return html`
    <div id="keys" class=${pane ? "open" : null}>
      <${Folder} folder=${folder} params=${params} rights=${rights} />
      ${pane ?? HINTS}
    </div>`;
}
