// The frame around the views: who is looking, which view, and whether the cluster answers.
import {call, session, signOut} from "./lib/api.js";
import {bytesOf} from "./lib/bytes.js";
import {dropAllDrafts} from "./lib/drafts.js";
import {plural} from "./lib/format.js";
import {useLive} from "./lib/live.js";
import {href, place} from "./lib/place.js";
import {html, render, useEffect, useErrorBoundary, useMemo, useState} from "./lib/preact.js";
import {rightsOf} from "./lib/rights.js";
import {Outage, rememberMembers} from "./parts/outage.js";
import {ScarceQuotas, useScarceQuotas} from "./parts/quotas.js";
import {label} from "./parts/text.js";
import {empty, Notice} from "./parts/widgets.js";
import {Cluster} from "./views/cluster.js";
import {Doctor, problemsOf} from "./views/doctor.js";
import {Events} from "./views/events.js";
import {Hosts} from "./views/hosts.js";
import {Keys} from "./views/keys/keys.js";
import {SignIn} from "./views/sign_in.js";
import {Tenants} from "./views/tenants/tenants.js";
import {Top} from "./views/top.js";

const VIEWS = {
  cluster: {title: "Cluster", View: Cluster},
  keys: {title: "Keys", View: Keys, start: (rights) => ({in: bytesOf(rights, "prefix")})},
  tenants: {title: "Tenants", View: Tenants, allowed: (rights) => rights.root || rights.tenant},
  top: {title: "Top", View: Top, allowed: (rights) => !rights.etcd},
  hosts: {title: "Hosts", View: Hosts, allowed: (rights) => rights.root},
  events: {title: "Events", View: Events, allowed: (rights) => rights.root},
  doctor: {title: "Doctor", View: Doctor, allowed: (rights) => !rights.etcd},
};
const THEMES = ["auto", "light", "dark"];
const THEME_ITEM = "holdfast-theme";

const isAllowed = (view, rights) => !view.allowed || view.allowed(rights);

async function loadStatus({signal}) {
  const status = await call("GET", "status", {signal});
  if (status.viewer) return status;
  // etcd tells anybody its status, so only a read shows whether it wants a user.
  await call("GET", "kv/", {query: {key: "health", count: true, stale: true}, signal})
    .catch((error) => error.status === 401 && Promise.reject(error));
  return status;
}

function healthOf({data, error, overdue}, [scarcest]) {
  if (error?.status === 401 || error?.status === 403) return ["note", "Signed out"];
  if (error) return ["critical", error.status === 0 ? "Disconnected" : "Unavailable"];
  if (overdue) return ["critical", "No answer"];
  if (!data) return ["note", "Connecting"];
  if (data.leader === "0") return ["critical", "No leader"];
  if (!data.viewer && data.warnings.length > 0) return ["warning", plural(data.warnings.length, "problem")];
  if (scarcest?.left === 0) return ["critical", "Quota full"];
  const problems = problemsOf(data);
  if (problems.length > 0) return [problems[0].severity, plural(problems.length, "problem")];
  return scarcest ? ["warning", "Quota nearly full"] : ["good", "Healthy"];
}

function ThemeButton() {
  const [theme, setTheme] = useState(localStorage.getItem(THEME_ITEM) ?? THEMES[0]);
  document.documentElement.dataset.theme = theme;
  function onClick() {
    const next = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
    localStorage.setItem(THEME_ITEM, next);
    setTheme(next);
  }
  return html`<button id="theme" type="button" class="quiet" onClick=${onClick}>Theme: ${theme}</button>`;
}

function Header({current, rights, health: [tone, text], signedIn}) {
  function leave() {
    dropAllDrafts();
    signOut();
  }
  return html`
    <header>
      <span class="brand"><img src="icon.svg" alt="" width="26" height="26" />Holdfast</span>
      <nav aria-label="Sections">
        ${rights && Object.entries(VIEWS).filter(([, view]) => isAllowed(view, rights)).map(([name, view]) => html`
          <a key=${name} href=${href(name, view.start?.(rights))} aria-current=${view === current ? "page" : null}>${view.title}</a>`)}
      </nav>
      <a id="health" class="badge dot ${tone}" href=${rights?.etcd ? "#cluster" : "#doctor"}><span role="status">${text}</span></a>
      <div class="account">
        ${rights?.user && html`<span id="viewer">${label(rights.user)}${rights.read_only && " (read-only)"}</span>`}
        ${signedIn && html`<button type="button" class="quiet" onClick=${leave}>Sign out</button>`}
        <${ThemeButton} />
      </div>
    </header>`;
}

function Page({view, ...props}) {
  const [error, retry] = useErrorBoundary((thrown) => reportError(thrown));
  useEffect(() => void (error && retry()), [props.params]);
  if (error) return html`<${Notice} tone="critical" title="The console cannot show this page.">${error.message}<//>`;
  if (!isAllowed(view, props.rights)) return html`<${Notice} tone="warning" title="You may not see this page." />`;
  return html`<${view.View} ...${props} />`;
}

function App() {
  const {id, signedIn, note} = session.use();
  const {view: name, params} = place.use();
  const source = useLive(loadStatus, [id]);
  const {data: status, error} = source;
  const rights = useMemo(() => status && rightsOf(status), [status]);
  const view = Object.hasOwn(VIEWS, name) ? VIEWS[name] : VIEWS.cluster;
  const scarce = useScarceQuotas(rights);
  const health = healthOf(source, scarce);
  useEffect(() => void (status && rememberMembers(status)), [status]);
  useEffect(() => void (document.title = `${view.title} · ${health[1]} · Holdfast`));

  const refused = error?.status === 401 || error?.status === 403;
  const outage = !refused && (error || source.overdue);
  let content = !outage && empty("Connecting…");
  if (status) {
    content = html`
      <${ScarceQuotas} quotas=${scarce} user=${rights.user} />
      <${Page} key=${`${id} ${view.title}`} view=${view} params=${params} status=${status} rights=${rights} />`;
  } else if (refused || note) {
    content = html`<${SignIn} note=${error?.status === 403 ? {tone: "critical", text: error.message} : note} />`;
  }
  return html`
    <${Header} current=${view} rights=${rights} health=${health} signedIn=${signedIn} />
    <main class=${outage && status ? "old" : null}>${content}</main>
    ${outage && html`<${Outage} source=${source} />`}`;
}

render(html`<${App} />`, document.getElementById("app"));
