// The frame around the views: signing in, the choice of view, and whether what is shown is current.
import * as api from "./api.js";
import {drawCluster} from "./cluster.js";
import {byId, html, setBadge, show} from "./dom.js";
import {runEvents} from "./events.js";
import {clock, label, plural} from "./format.js";
import {runKeys} from "./keys.js";
import {runTenants} from "./tenants.js";

// Each runs until its signal is aborted. The cluster's needs nothing but the status.
const VIEWS = {cluster: () => {}, events: runEvents, keys: runKeys, tenants: runTenants};
const THEMES = ["auto", "light", "dark"];

let viewer = null;  // Null until the status has said who is looking.
let lastAnswer = null;
let session = new AbortController();
let view = new AbortController();

function route() {
  view.abort();
  view = new AbortController();
  const asked = location.hash.slice(1);
  const name = Object.hasOwn(VIEWS, asked) ? asked : "cluster";
  for (const each of Object.keys(VIEWS)) byId(`${each}-view`).hidden = !viewer || each !== name;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = viewer && link.hash === `#${name}` ? "page" : null;
  }
  if (viewer) VIEWS[name](view.signal, viewer);
}

function setHealth(tone, text) {
  setBadge("health", tone, text);
  document.title = `${text} · Holdfast`;
}

function setBanner(...children) {
  byId("banner").hidden = children.length === 0;
  document.body.classList.toggle("stale", children.length > 0);
  show("banner", children);
}

function onStatus(status) {
  lastAnswer = new Date();
  setBanner();
  const problems = status.findings.filter((finding) => finding.severity !== "note");
  if (status.leader === "0") setHealth("critical", "No leader");
  else if (problems.length > 0) setHealth(problems[0].severity, plural(problems.length, "problem"));
  else setHealth("good", "Healthy");
  drawCluster(status);

  // In front of etcd, a proxy cannot tell.
  const now = status.viewer ?? {user: ""};
  if (JSON.stringify(now) === JSON.stringify(viewer)) return;
  viewer = now;
  show("viewer", label(viewer.user));
  byId("switch-user").hidden = !api.signedIn();
  byId("sign-in").hidden = true;
  route();
}

function askToSignIn(problem) {
  session.abort();
  api.signOut();
  viewer = lastAnswer = null;
  route();
  setBanner();
  setHealth("note", "Signed out");
  show("viewer");
  show("sign-in-problem", problem);
  byId("sign-in-problem").hidden = !problem;
  byId("switch-user").hidden = true;
  if (!byId("sign-in").hidden) return;
  byId("sign-in").hidden = false;
  byId("by-token").elements.token.focus();
}

function onStatusError(error) {
  if (error.status === 401 || error.status === 403) {
    const expected = error.status === 401 && !api.signedIn();
    return askToSignIn(expected ? "" : `Not accepted: ${error.message}`);
  }
  const title = error.status === 0 ? "Disconnected" : "Unavailable";
  setHealth("critical", title);
  setBanner(html("strong", {}, `${title}: `), `${error.message}. `,
    lastAnswer && `What you see is from ${clock(lastAnswer)}. `, "Trying again…");
}

function connect() {
  session.abort();
  session = new AbortController();
  api.poll("v1/status", session.signal, onStatus, onStatusError);
}

function onSignIn(id, signIn) {
  byId(id).addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      await signIn(event.target.elements);
      event.target.reset();
      connect();
    } catch (error) {
      const outage = error.status === 0 || error.status >= 500;
      askToSignIn(`${outage ? "Cannot sign in now" : "Not accepted"}: ${error.message}`);
    }
  });
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  show("theme", `Theme: ${theme}`);
}

onSignIn("by-token", ({token}) => api.useToken(token.value.trim()));
onSignIn("by-password", ({user, password}) => api.usePassword(user.value, password.value));
byId("switch-user").addEventListener("click", () => {
  api.signOut();
  location.reload();  // So that nothing of this user's stays in the page.
});
byId("theme").addEventListener("click", () => {
  const next = THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length];
  localStorage.setItem("holdfast-theme", next);
  setTheme(next);
});
window.addEventListener("hashchange", route);
setTheme(localStorage.getItem("holdfast-theme") ?? THEMES[0]);
connect();
