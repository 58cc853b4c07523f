// Builds the page from nodes. A string only ever becomes a text node or an attribute's value.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

// Children may be nodes, strings, numbers or arrays of them. False and undefined are left out.
export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function copyAttributes(from, to) {
  for (const name of to.getAttributeNames()) {
    if (!from.hasAttribute(name)) to.removeAttribute(name);
  }
  for (const {name, value} of from.attributes) {
    if (to.getAttribute(name) === value) continue;
    // The content security policy forbids the attribute, though not the property.
    if (name === "style") to.style.cssText = value;
    else to.setAttribute(name, value);
  }
}

function reconcile(parent, wanted) {
  const old = [...parent.childNodes];
  old.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, i) => {
    if (!old[i]) {
      parent.append(node);
    } else if (old[i].nodeName !== node.nodeName) {
      old[i].replaceWith(node);
    } else if (node.nodeType === Node.TEXT_NODE) {
      if (old[i].data !== node.data) old[i].data = node.data;
    } else {
      copyAttributes(node, old[i]);
      reconcile(old[i], [...node.childNodes]);
    }
  });
}

// Gives the element these children. It touches only what differs, so that a refresh takes neither
// the focus, nor the selection, nor the place that has been scrolled to.
export function show(id, ...children) {
  reconcile(byId(id), [...html("div", {}, children).childNodes]);
}

export const span = (classes, ...children) => html("span", {class: classes}, children);
export const badge = (tone, text) => span(`badge ${tone}`, text);
export const empty = (text) => html("p", {class: "empty"}, text);

export function setBadge(id, tone, text) {
  byId(id).className = `badge ${tone}`;
  show(id, text);
}

export function table(headings, rows) {
  return html("table", {},
    html("thead", {}, html("tr", {}, headings.map((text) => html("th", {scope: "col"}, text)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map((cell) => html("td", {}, cell))))));
}

export const notice = (tone, label, title, detail) =>
  html("div", {class: `notice ${tone}`}, badge(tone, label), html("strong", {}, title),
    detail && html("p", {}, detail));

// Why `what` cannot be shown, from an ApiError.
export function refusal(what, error) {
  return error.status === 403
    ? notice("warning", "Denied", `You may not see ${what}.`, error.message)
    : notice("critical", "Failed", `Cannot get ${what}.`, error.message);
}

// `used` against `limit`, where a limit of 0 is none.
export function meter(used, limit, format) {
  if (!limit) return html("div", {class: "meter"}, format(used), span("muted", ", no limit"));
  const share = used / limit;
  const tone = share >= 1 ? "critical" : share >= 0.9 ? "warning" : "accent";
  return html("div", {class: `meter ${tone}`},
    span("reading", span("", format(used), span("muted", ` of ${format(limit)}`)),
      html("b", {}, `${Math.floor(100 * share)}%`)),
    span("bar", html("span", {"--share": `${Math.min(100 * share, 100)}%`})));
}
