// Calls the node that served the page, as whoever has signed in.

// The server gives up after 7 s, and says why. This is for when it says nothing.
const PATIENCE_MS = 10_000;
const TOKEN_ITEM = "holdfast-token";

// `status` is HTTP's, or 0 if there was no answer.
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A token lasts as long as the tab. A password is never stored: it is kept in memory, to log in
// again when the login's token runs out.
let token = sessionStorage.getItem(TOKEN_ITEM);
let login = null;

export const signedIn = () => token !== null;

export function useToken(text) {
  if (!/^[ -~]+$/.test(text)) throw new ApiError(401, "That is not a token.");
  token = text;
  sessionStorage.setItem(TOKEN_ITEM, token);
}

export async function usePassword(name, password) {
  const body = JSON.stringify({name, password});
  const reply = await send("v3/auth/authenticate", {method: "POST", body}, null);
  useToken((await reply.json()).token);
  login = {name, password};
}

export function signOut() {
  token = login = null;
  sessionStorage.removeItem(TOKEN_ITEM);
}

function unanswered(error) {
  if (error instanceof ApiError) return error;
  const silent = error.name === "TimeoutError";
  return new ApiError(0, silent ? `${location.host} does not answer` : `cannot reach ${location.host}`);
}

async function send(path, options, bearer) {
  const headers = bearer ? {Authorization: `Bearer ${bearer}`} : {};
  const signal = options.signal ?? AbortSignal.timeout(PATIENCE_MS);
  const reply = await fetch(`../${path}`, {...options, headers, signal, cache: "no-store"})
    .catch((error) => Promise.reject(unanswered(error)));
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({}));
  throw new ApiError(reply.status, problem.detail ?? problem.message ?? `HTTP status ${reply.status}`);
}

async function request(path, options) {
  try {
    return await send(path, options, token);
  } catch (error) {
    if (error.status !== 401 || !login) throw error;
    // etcd's API calls a wrong password a bad request.
    await usePassword(login.name, login.password)
      .catch((refused) => Promise.reject(refused.status === 400 ? error : refused));
    return send(path, options, token);
  }
}

// A GET, or with `body` a POST. It throws only ApiErrors.
export async function call(path, body) {
  const reply = await request(path, body ? {method: "POST", body: JSON.stringify(body)} : {});
  return reply.json().catch((error) => Promise.reject(unanswered(error)));
}

// Yields the lines of a watch, as they arrive in batches. It ends only by throwing an ApiError.
export async function* watch(path, signal) {
  // The server speaks at least every two seconds, so silence means a dead connection.
  const silence = new AbortController();
  const expectWord = () => setTimeout(() => silence.abort(new DOMException("", "TimeoutError")), PATIENCE_MS);
  let timer = expectWord();
  try {
    const reply = await request(`${path}&progress=2s`, {signal: AbortSignal.any([signal, silence.signal])});
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    yield [];
    for (let rest = ""; ;) {
      const {value, done} = await reader.read();
      if (done) throw new ApiError(0, "the watch has ended");
      clearTimeout(timer);
      timer = expectWord();
      const texts = (rest + value).split("\n");
      rest = texts.pop();
      const lines = texts.map((text) => JSON.parse(text));
      const failure = lines.find((line) => line.type === "error");
      if (failure) throw new ApiError(failure.status, failure.detail);
      yield lines;
    }
  } catch (error) {
    throw unanswered(error);
  } finally {
    clearTimeout(timer);
    silence.abort();
  }
}

// Resolves after that long, or as soon as `signal` is aborted.
export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    const over = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", over);
      resolve();
    };
    const timer = setTimeout(over, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", over);
  });
}

// Gets `path` again and again, until `signal` is aborted. A denial ends it, since each would be
// one more line in the audit log. A page that is hidden asks less often.
export async function poll(path, signal, onAnswer, onError) {
  while (!signal.aborted) {
    const answer = await call(path).catch((error) => error);
    if (signal.aborted) return;
    if (answer instanceof ApiError) onError(answer);
    else onAnswer(answer);
    if (answer.status === 401 || answer.status === 403) return;
    await pause(document.hidden ? 5000 : 1500, signal);
  }
}
