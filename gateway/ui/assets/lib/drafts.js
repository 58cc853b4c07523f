// What has been typed and not saved. It outlives a reload, a visit to another view, and signing in
// again. It ends with the tab, or with signing out.

const PREFIX = "holdfast-draft:";

// The browser's storage is small, so these drafts are only in memory.
const unstored = new Map();
window.addEventListener("beforeunload", (event) => unstored.size > 0 && event.preventDefault());

// `subject` is an array, which includes the user.
export function draftOf(subject) {
  const name = PREFIX + JSON.stringify(subject);
  const drop = () => {
    unstored.delete(name);
    sessionStorage.removeItem(name);
  };
  return {
    drop,
    read: () => unstored.get(name) ?? JSON.parse(sessionStorage.getItem(name)),
    write(draft) {
      drop();
      try {
        sessionStorage.setItem(name, JSON.stringify(draft));
      } catch {
        unstored.set(name, draft);
      }
    },
  };
}

export function dropAllDrafts() {
  unstored.clear();
  for (const name of Object.keys(sessionStorage)) {
    if (name.startsWith(PREFIX)) sessionStorage.removeItem(name);
  }
}
