// One request to /v1 at the node that served the page.
import {percentEncoded} from "./bytes.js";

// The server gives up after 7 s, and says why. This is for when it says nothing.
const PATIENCE_MS = 10_000;

// `status` is HTTP's, or 0 if there was no answer.
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
    // It says nothing of the request, and a write may have been applied all the same.
    this.outage = status === 0 || (status >= 500 && status !== 501);
  }
}

// Parameters are byte strings, numbers or flags.
function urlOf(path, query) {
  const pairs = Object.entries(query).filter(([, value]) => value)
    .map(([name, value]) => value === true ? name : `${name}=${percentEncoded(String(value))}`);
  return `../v1/${path}${pairs.length > 0 ? "?" : ""}${pairs.join("&")}`;
}

// Returns the answer's JSON, or null for a 304. It throws only ApiErrors.
export async function send(method, path, {query = {}, body, headers = {}, signal, token, patience = PATIENCE_MS}) {
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(), patience);
  try {
    const reply = await fetch(urlOf(path, query), {
      method,
      body: body && JSON.stringify(body),
      headers: token ? {...headers, Authorization: `Bearer ${token}`} : headers,
      signal: signal ? AbortSignal.any([signal, silence.signal]) : silence.signal,
      cache: "no-store",
    });
    clearTimeout(timer);  // A large answer may take long on a slow link.
    if (reply.status === 304) return null;
    if (reply.ok) return await reply.json();
    const problem = await reply.json().catch(() => ({}));
    throw new ApiError(reply.status, problem.detail ?? `HTTP status ${reply.status}`);
  } catch (error) {
    if (error instanceof ApiError) throw error;
    throw new ApiError(0, silence.signal.aborted ? `${location.host} does not answer` : `cannot reach ${location.host}`);
  } finally {
    clearTimeout(timer);
  }
}
