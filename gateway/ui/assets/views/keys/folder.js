// The names in a folder, with the filter and what can be done to the folder.
import {number} from "../../lib/format.js";
import {useLive} from "../../lib/live.js";
import {go, href, hrefWith} from "../../lib/place.js";
import {html, useLayoutEffect, useRef} from "../../lib/preact.js";
import {Filter} from "../../parts/actions.js";
import {name as shown} from "../../parts/text.js";
import {empty, Freshness, loaded, muted} from "../../parts/widgets.js";
import {listFolder} from "./listing.js";
import {folderOf, paneHref} from "./pane.js";

const parentOf = (folder) => folderOf(folder.slice(0, -1));

function Path({folder}) {
  const steps = folder.match(/[^/]*\/|[^/]+/g) ?? [];
  const link = (text, i) => html`
    <a href=${href("keys", {in: steps.slice(0, i).join("")})} aria-current=${i === steps.length ? "location" : null}>${text}</a>`;
  return html`<h2 id="path">${link("All keys", 0)}${steps.map((step, i) => link(html`<span class="mono">${shown(step, 60)}</span>`, i + 1))}</h2>`;
}

function entry({key, folder, lease, rangeEnd}, parent, open, tabStop) {
  // A key may have the very name of its folder.
  const text = shown(key.slice(folderOf(parent).length) || key);
  if (rangeEnd !== undefined) {
    return html`<li class="range">${muted("from ")}${text}${rangeEnd && [muted(" up to "), shown(rangeEnd)]}</li>`;
  }
  return html`
    <li key="${folder} ${key}">
      <a class=${folder ? "folder" : "key"} href=${folder ? href("keys", {in: key}) : paneHref({key})}
        aria-current=${!folder && key === open ? "true" : null} tabindex=${tabStop ? 0 : -1}>
        <span class="name">${text}</span>${lease && html`<span class="aside">leased</span>`}
      </a>
    </li>`;
}

function nothing({granted, next}, {filter, after}) {
  if (granted) return filter ? "No grant of yours matches." : "You may read nothing in this folder.";
  if (filter) return next ? "No name has matched so far." : "No name matches.";
  return after ? "There are no more names." : "There are no keys here.";
}

function moveFocus(event, folder) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const links = [...event.currentTarget.querySelectorAll("#names a")];
  const at = links.indexOf(event.target);
  const filter = document.getElementById("filter");
  const moves = at >= 0 ? {ArrowDown: links[at + 1], ArrowUp: links[at - 1] ?? filter, Home: links[0], End: links.at(-1)}
    : event.target === filter ? {ArrowDown: links[0]} : {};
  if (event.key === "ArrowLeft" && folder && event.target.matches("#names, #names a")) go(href("keys", {in: parentOf(folder)}));
  else if (event.key in moves) moves[event.key]?.focus();
  else return;
  event.preventDefault();
}

export function Folder({folder, params, rights}) {
  const {filter, match, after} = params;
  const source = useLive((options) => listFolder(folder, params, rights, options),
    [folder, filter, filter && match, after, rights.readable], {ownCopy: true, costly: true});
  const page = source.data;

  // The link that led to another folder or page is gone, so the focus goes to the open key or the first name.
  const names = useRef();
  const arrived = useRef(false);
  useLayoutEffect(() => {
    if (!page) return;
    const lost = document.activeElement === document.body || document.activeElement === names.current;
    if (arrived.current && lost) (names.current.querySelector("a[tabindex='0']") ?? names.current).focus({preventScroll: true});
    arrived.current = true;
  }, [Boolean(page), folder, after, Boolean(params.key || params.do)]);

  function draw({entries}) {
    if (entries.length === 0) return empty(nothing(page, params));
    const stop = entries.find((each) => !each.folder && each.key === params.key) ?? entries.find((each) => each.rangeEnd === undefined);
    return html`<ul>${entries.map((each) => entry(each, folder, params.key, each === stop))}</ul>`;
  }

  const whole = {prefix: true};
  const listed = {in: folder, after: ""};
  return html`
    <section id="folder" class="card" onKeyDown=${(event) => moveFocus(event, folder)}>
      <div class="heading"><${Path} folder=${folder} />${!page?.granted && html`<${Freshness} source=${source} />`}</div>
      <div class="strip">
        <select id="match" aria-label="How the filter matches" value=${match ?? ""}
          onChange=${(event) => go(hrefWith({...listed, match: event.target.value}), {replace: true})}>
          <option value="">Contains</option><option value="start">Starts with</option>
        </select>
        <${Filter} key=${folder} filter=${filter} label="Filter by name" resets=${listed} />
      </div>
      <div class="strip">
        ${rights.mayCreateIn(folder) && html`<a class="button primary" href=${paneHref({do: "new"})}>New key</a>`}
        ${!rights.etcd && rights.mayRead(folder, whole) && html`<a class="button" href=${paneHref({do: "history"})}>Folder history</a>`}
        ${folder && rights.mayChange(folder, whole) && html`<a class="button" href=${paneHref({do: "delete"})}>Delete folder</a>`}
      </div>
      <div id="names" ref=${names} tabindex="-1">${loaded(source, "these keys", draw)}</div>
      ${page?.granted && page.entries.length > 0 && html`<p class="strip foot muted">These are what you may read.</p>`}
      ${(after || page?.next) && html`
        <div class="strip foot">
          <span class="muted">${page?.next && page.searched ? `${number(page.searched)} names were searched.` : ""}</span>
          ${after && html`<a class="button" href=${hrefWith(listed)}>First page</a>`}
          ${page?.next && html`<a class="button" href=${hrefWith({in: folder, after: page.next})}>${page.searched ? "Search further" : "Next page"}</a>`}
        </div>`}
    </section>`;
}
