// The address of a view, such as #keys?in=app/&key=app/db. It is all in the fragment, so it reaches
// no server's log. Each parameter is a byte string.
import {percentDecoded, percentEncoded} from "./bytes.js";
import {shared} from "./preact.js";

function parse() {
  const [view, query = ""] = location.hash.slice(1).split(/\?(.*)/);
  const pairs = query.split("&").filter(Boolean).map((pair) => pair.split(/=(.*)/));
  return {view, params: Object.fromEntries(pairs.map(([name, value = ""]) => [name, percentDecoded(value)]))};
}

export const place = shared(parse());
window.addEventListener("hashchange", () => place.set(parse()));

// Parameters that are empty are left out.
export function href(view, params = {}) {
  const pairs = Object.entries(params).filter(([, value]) => value)
    .map(([name, value]) => `${name}=${percentEncoded(String(value)).replaceAll("%2F", "/")}`);
  return `#${view}${pairs.length > 0 ? "?" : ""}${pairs.join("&")}`;
}

// The present address, with these parameters changed.
export const hrefWith = (changes) => href(place.get().view, {...place.get().params, ...changes});

// With `replace`, Back does not return to the present address.
export function go(address, {replace = false} = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  place.set(parse());
}
