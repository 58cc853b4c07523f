// Calls /v1 as whoever has signed in.
//
// A token lasts as long as the tab. A password is never stored: it is kept in memory, to log in
// again when the login's token runs out.
import {ApiError, send} from "./http.js";
import {shared} from "./preact.js";

const TOKEN_ITEM = "holdfast-token";

let token = sessionStorage.getItem(TOKEN_ITEM);
let password = null;
let renewal = null;

// `id` changes with the credentials. `note` says why there are none, and may offer a `retry`.
export const session = shared({id: 0, signedIn: token !== null});

function keep(next) {
  token = next;
  if (token) sessionStorage.setItem(TOKEN_ITEM, token);
  else sessionStorage.removeItem(TOKEN_ITEM);
}

function begin(nextToken, nextPassword, note) {
  keep(nextToken);
  password = nextPassword;
  session.set({id: session.get().id + 1, signedIn: token !== null, note});
}

const logIn = async (body) => (await send("POST", "login", {body})).token;

export async function signInWithPassword(name, secret) {
  const body = {name, password: secret};
  begin(await logIn(body), body);
}

export async function signInWithToken(text) {
  if (!/^[ -~]+$/.test(text)) throw new ApiError(401, "that is not a token");
  await send("GET", "status", {token: text});
  begin(text, null);
}

async function logOut(ended) {
  const {id} = session.get();
  const say = (note) => session.get().id === id && session.set({...session.get(), note});
  const done = {tone: "good", text: "You are signed out, and the login has ended."};
  say({tone: "note", text: "Signing out…"});
  try {
    await send("DELETE", "login", {token: ended});
    say(done);
  } catch (error) {
    if (error.status === 401) return say(done);
    if (error.status === 400) return say({tone: "good", text: "You are signed out. The token itself works until it is revoked."});
    say({
      tone: "warning",
      text: `This page has forgotten the login, but it may work until it expires: ${error.message}`,
      retry: () => logOut(ended),
    });
  }
}

export function signOut() {
  const ended = token;
  begin(null, null);
  logOut(ended);
}

// Returns whether there is now a token other than the one that was refused.
async function renew(refused) {
  if (token !== refused) return true;
  if (!password) return false;
  const {id} = session.get();
  renewal ??= logIn(password).finally(() => renewal = null);
  const next = await renewal.catch((error) => error.outage ? Promise.reject(error) : null);
  if (next && session.get().id === id) keep(next);
  return next !== null;
}

// Takes the options of `send`.
export async function call(method, path, options = {}) {
  const {id} = session.get();
  const current = () => session.get().id === id;  // Nothing is sent again as another user.
  for (let renewed = false; ; renewed = true) {
    const used = token;
    try {
      return await send(method, path, {...options, token: used});
    } catch (error) {
      if (error.status !== 401 || !used || !current()) throw error;
      if (!renewed && await renew(used) && current()) continue;
      if (current()) begin(null, null, {tone: "warning", text: `Sign in again to go on where you were: ${error.message}`});
      throw error;
    }
  }
}
