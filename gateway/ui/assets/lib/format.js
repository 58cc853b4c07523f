// Numbers and times, for people.

export const number = (value) => value.toLocaleString("en");
export const plural = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const day = (time) => new Date(time).toLocaleDateString("en-GB", {day: "numeric", month: "short", year: "numeric"});
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

export function duration(microseconds) {
  if (microseconds < 1000) return `${Math.round(microseconds)} µs`;
  const [amount, unit] = microseconds < 1e6 ? [microseconds / 1e3, "ms"] : [microseconds / 1e6, "s"];
  return `${amount.toFixed(amount < 10 ? 1 : 0)} ${unit}`;
}

// In the largest unit of which there are at least two.
export function period(seconds) {
  const [unit, length] = [["day", 86400], ["hour", 3600], ["minute", 60]]
    .find(([, each]) => seconds >= 2 * each) ?? ["second", 1];
  return plural(Math.round(seconds / length), unit);
}
