// All talk with the server.

export const collection = {};

async function request(path, { file, signal } = {}) {
  const body = file && new FormData();
  body?.append("image", file);
  const response = await fetch(`api/${path}`, { method: file ? "POST" : "GET", body, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer. Is skyseek serve still running?");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ error: { message: `${response.status} ${response.statusText}` } }));
  throw new Error(answer.error.message);
}

const json = async (...how) => (await request(...how)).json();
const joined = (parameters, more) => new URLSearchParams([...parameters, ...Object.entries(more)]);

export const loadCollection = async () => Object.assign(collection, await json("collection"));
export const preview = (file) => json("preview", { file });
export const details = async (id) => (await json(`items/${encodeURIComponent(id)}`)).details;
export const heat = async (id, parameters) => (await json(`items/${id}/heat?${parameters}`)).cells;
export const pictureUrl = (id, kind = "thumbnail") => `api/items/${encodeURIComponent(id)}/${kind}?v=${collection.generation}`;
export const mapTileUrl = () => `api/map/{z}/{x}/{y}?v=${collection.generation}`;

/** Not strict, so that a half-typed word is an empty answer and not an error. */
export const search = (parameters, page, options) => json(`search?${joined(parameters, { ...page, strict: false })}`, options);

export const exported = async (parameters, more, file) => (await request(`export?${joined(parameters, more)}`, { file })).blob();
