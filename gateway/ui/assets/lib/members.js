// What the picture and the tables say alike about a member of /v1/status.

export const nameOf = (member) => member.name || member.id;

export function conditionOf(member, status) {
  if (!member.reachable) return {tone: "critical", text: member.name ? "out of touch" : "never started"};
  if (member.sound) return {tone: "good", text: "sound"};
  return {tone: "warning", text: member.trouble || (status.leader === "0" ? "no leader" : "behind")};
}

export const byName = (members) =>
  members.toSorted((a, b) => nameOf(a).localeCompare(nameOf(b), "en", {numeric: true}));

// The origins at which a browser could find its console.
export const originsOf = (member) => member.client_urls
  .filter((url) => /^https?:\/\//.test(url) && URL.canParse(url)).map((url) => new URL(url).origin);
