// Keeps an answer of the API current, and knows when it is not.
//
// It asks again and again, where it could watch. A linearizable read proves that its answer was
// current, which a quiet watch does not, and it holds none of the six connections that a browser
// shares among all tabs.
import {useEffect, useLayoutEffect, useState} from "./preact.js";

const OVERDUE_MS = 1500;
const HIDDEN_PAUSE_MS = 10_000;

const followers = new Set();
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

class Follower {
  state = {};

  constructor(load, options, publish) {
    Object.assign(this, {load, options, publish});
  }

  stop() {
    this.round?.abort();
    clearTimeout(this.next);
  }

  update(state) {
    this.state = state;
    this.publish(state);
  }

  // Resolves once it has an answer or an error.
  async ask() {
    this.stop();
    const round = this.round = new AbortController();
    const {signal} = round;
    const asked = Date.now();
    let copy = null;
    let overdue = null;
    const progress = () => {
      clearTimeout(overdue);
      overdue = setTimeout(() => {
        if (signal.aborted) return;
        this.update({...this.state, overdue: true});
        copy ??= this.readOwnCopy(signal);
      }, OVERDUE_MS);
    };
    progress();
    const outcome = await this.load({signal, previous: this.state.data, progress})
      .then((data) => ({data, asked}), (error) => ({error}));
    clearTimeout(overdue);
    if (signal.aborted) return;
    const {error} = outcome;
    // Until such an error passes, what was last known is better than nothing.
    const passing = error?.outage || error?.status === 429;
    this.update(passing ? {...this.state, error, overdue: false} : outcome);
    if (error?.outage) await (copy ?? this.readOwnCopy(signal));
    if (signal.aborted) return;
    round.abort();
    // Each denial would be one more line in the audit log.
    if (error?.status === 401 || error?.status === 403) return;
    const {every, costly} = this.options;
    if ((every === Infinity || outcome.data?.final) && !passing) return;
    const took = Date.now() - asked;
    const pause = passing ? 1000 : Math.max(every - took, costly ? 4 * took : 0);
    this.next = setTimeout(() => this.ask(), Math.max(pause, document.hidden ? HIDDEN_PAUSE_MS : 0));
  }

  async readOwnCopy(signal) {
    if (!this.options.ownCopy) return;
    const data = await this.load({signal, previous: this.state.data, progress() {}, stale: true})
      .catch(() => undefined);
    if (data !== undefined && !signal.aborted) this.update({...this.state, data, ownCopy: true});
  }
}

// After a write. It waits a moment for the answers, so that the view which follows shows the write.
export const refreshAll = () =>
  Promise.race([Promise.all([...followers].map((follower) => follower.ask())), sleep(1000)]);

document.addEventListener("visibilitychange", () => {
  for (const follower of followers) {
    if (!document.hidden && follower.options.every !== Infinity) follower.ask();
  }
});

// Calls `load({signal, previous, progress, stale})` once in `every` milliseconds, until it returns
// data that is `final`, or with Infinity just once. One that makes several requests calls
// `progress` after each.
// `subject` is an array that says what is loaded, and nothing of another subject is ever returned.
// With `ownCopy`, a read that fails or is slow is also tried with `stale`. With `costly`, it spends
// at most a fifth of the time asking.
//
// Returns `data` and `error`, either or both of which may be missing; `asked`, a time at or after
// which the data was current; `ownCopy`, if the data is from a stale read; and `overdue`.
export function useLive(load, subject, {every = 1000, ownCopy = false, costly = false} = {}) {
  const id = JSON.stringify(subject);
  const [latest, setLatest] = useState({});
  useLayoutEffect(() => {
    const follower = new Follower(load, {every, ownCopy, costly}, (state) => setLatest({id, state}));
    followers.add(follower);
    setLatest({});
    follower.ask();
    return () => {
      followers.delete(follower);
      follower.stop();
    };
  }, [id]);
  return {...(latest.id === id && latest.state), every};
}

// Whether what useLive returned may be called live. The view is drawn again when that ends.
export function useIsLive({asked, every, error, ownCopy}) {
  const left = asked + every + OVERDUE_MS - Date.now();
  const live = left > 0 && !error && !ownCopy;
  const [, redraw] = useState();
  useEffect(() => {
    if (!live || every === Infinity) return;
    const timer = setTimeout(() => redraw({}), left + 1);
    return () => clearTimeout(timer);
  });
  return live;
}
