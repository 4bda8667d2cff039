// Requests to the server.

import { FILTERS, format } from "./address.js";
import { state } from "./state.js";

const FIELD_NAMES = /\b[a-z]+_[a-z]+\b|\bbbox\b|^(?:after|before|within|label)\b/g;

/** `field` is the parameter at fault, if one is. A `temporary` failure may pass by itself. */
class ApiError extends Error {
  constructor(status, { message, field }) {
    super(inUsersWords(message, field));
    Object.assign(this, { status, field, temporary: !status || status === 429 || status >= 500 });
  }
}

function inUsersWords(message, field) {
  if (field === "min_confidence") return "The minimum confidence must be from 0 to 100%.";
  if (field === "token") return "You are no longer signed in. Reload the page to enter the token.";
  return message.replace(FIELD_NAMES, (name) => FILTERS[name]?.title ?? name).replace(/^the /, "The ");
}

/** `options` are those of `fetch`. */
export async function request(path, options = {}) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new ApiError(0, { message: "The server does not answer. Is skyseek serve still running?" });
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  throw new ApiError(response.status, answer?.error ?? { message: `The server answered ${response.status} ${response.statusText}.` });
}

export const json = async (path, options) => (await request(path, options)).json();

export function postFile(path, name, file) {
  const body = new FormData();
  body.append(name, file);
  return json(path, { method: "POST", body });
}

export const generationOf = (response) => response.headers.get("Skyseek-Generation");
export const generation = async () => (await json("health")).generation;
export const overview = () => json("collection");
export const details = async (id) => (await json(`items/${encodeURIComponent(id)}`)).details;
export const heat = async (id, parameters) => (await json(`items/${id}/heat?${parameters}`)).cells;

/** Not strict, so that a half-typed word gives an empty answer and not an error. */
export async function search(parameters, page, signal) {
  const response = await request(`search?${parameters}&${format({ ...page, strict: false })}`, { signal });
  return { ...(await response.json()), generation: generationOf(response) };
}

/** The part of a generation that teaching leaves alone. */
export const commitOf = (collection) => collection.generation.split(".")[0];

/** With the commit in its address, the browser may keep an image for good. */
export const imageUrl = (id, kind = "thumbnail", more = {}) =>
  `api/items/${encodeURIComponent(id)}/${kind}?${format({ ...more, v: commitOf(state.collection) })}`;

/** The ground of a change's thumbnail on its earlier date. */
export const earlierUrl = (hit) => imageUrl(hit.id, "earlier", { earlier_id: hit.earlier_id });

export const uploadUrl = (id) => `api/uploads/${encodeURIComponent(id)}/image`;
