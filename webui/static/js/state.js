// The page's state is its address, under the API's own parameter names, so that links and Back work.
// An uploaded image cannot go in an address, so the history entry holds its number.

const VIEW_ONLY = ["open", "map"];
export const ONLY_IN = { label: "regions", min_confidence: "regions", min_size: "regions", max_size: "regions", at_least: "images" };

const listeners = [];
const uploads = new Map();

export const params = () => new URLSearchParams(location.search);
export const target = () => params().get("in") ?? "images";
export const upload = () => uploads.get(history.state?.upload);
export const onChange = (listener) => listeners.push(listener);
export const announce = () => listeners.forEach((listener) => listener());

/** Set parameters; an array repeats one and an empty value removes it. `image` replaces the upload. */
export function update({ image = upload(), ...changes }, { replace = false } = {}) {
  const next = params();
  for (const [name, value] of Object.entries(changes)) {
    next.delete(name);
    [value].flat().filter((one) => one != null && one !== "").forEach((one) => next.append(name, one));
  }
  if (image) uploads.set(image.key, image);
  history[replace ? "replaceState" : "pushState"]({ upload: image?.key }, "", next.size ? `?${next}` : location.pathname);
  announce();
}

/** Start from one example alone, keeping the filters. */
export const searchAfresh = (changes) =>
  update({ q: null, like: null, unlike: null, not: null, box: null, open: null, image: null, ...changes });

export function toggle(name, id) {
  const [now, other] = [params(), name === "like" ? "unlike" : "like"];
  const without = (list) => now.getAll(list).filter((one) => one !== String(id));
  const changes = { [name]: now.has(name, id) ? without(name) : [...without(name), id], [other]: without(other) };
  // The box is cut from the first liked image, and goes with it.
  update(!upload() && now.get("like") === String(id) ? { ...changes, box: null } : changes);
}

/** The parameters of the current search, or null if there is nothing to search for. */
export function search() {
  const wanted = params();
  VIEW_ONLY.forEach((name) => wanted.delete(name));
  Object.entries(ONLY_IN).forEach(([name, owner]) => owner === target() || wanted.delete(name));
  const words = (wanted.get("q") ?? "").split(/\s+/);
  words.filter((word) => /^-./.test(word)).forEach((word) => wanted.append("not", word.slice(1)));
  wanted.set("q", words.filter((word) => !word.startsWith("-")).join(" ").trim() || (wanted.get("label") ?? ""));
  if (target() === "captions") wanted.set("distinct", "true");
  return wanted.get("q") || wanted.has("like") || wanted.has("at_least") || upload() ? wanted : null;
}

addEventListener("popstate", announce);
