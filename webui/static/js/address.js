// The query, as the page's address holds it. Parameters have the API's own names, and any others are ignored.

/** Each filter's name in messages, and the only set that it applies to, if there is one. */
export const FILTERS = {
  bbox: { title: "the area" },
  within: { title: "the area" },
  path: { title: "the path filter" },
  split: { title: "the split" },
  after: { title: "the first date" },
  before: { title: "the last date" },
  during: { title: "the period" },
  label: { title: "the class" },
  min_confidence: { title: "the minimum confidence", only: "regions" },
  min_size: { title: "the minimum size", only: "regions" },
  max_size: { title: "the maximum size", only: "regions" },
  at_least: { title: "the object count", only: "images" },
  at_most: { title: "the object count", only: "images" },
};
const LISTS = ["like", "unlike", "not"];
const SINGLES = ["q", "in", "upload", "box", "changed", "was", "now", ...Object.keys(FILTERS), "open", "rank", "map", "match", "counts"];
const MINUS_TERM = /(?<=^|\s)-(?:["“]([^"”]*)["”]?|(\S*))/g;

export function parse(search) {
  const given = new URLSearchParams(search);
  const singles = SINGLES.filter((name) => given.get(name)).map((name) => [name, given.get(name)]);
  const lists = LISTS.map((name) => [name, given.getAll(name).filter(Boolean)]);
  return Object.freeze(Object.fromEntries([...singles, ...lists]));
}

/** A list repeats its parameter, and an empty value leaves it out. */
export function format(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return String(new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")));
}

/** images, captions, regions or changes. */
export function tabOf(query) {
  if (query.changed || query.was || query.now) return "changes";
  return ["captions", "regions"].includes(query.in) ? query.in : "images";
}

export const targetOf = (query) => tabOf(query).replace("changes", "images");

export function filtersOf(query) {
  const applies = (name) => query[name] && [undefined, targetOf(query)].includes(FILTERS[name].only);
  return Object.fromEntries(Object.keys(FILTERS).filter(applies).map((name) => [name, query[name]]));
}

/** The query string for the API, or null if there is nothing to search for or to list. */
export function searchParameters(query) {
  const { like, unlike, upload, was, now } = query;
  const filters = filtersOf(query);
  if (tabOf(query) === "changes") return format({ changed: true, was: was?.trim(), now: now?.trim(), ...filters });

  const typed = query.q ?? "";
  const q = typed.replace(MINUS_TERM, "").trim();
  const not = [...query.not, ...[...typed.matchAll(MINUS_TERM)].map(([, phrase, word]) => (phrase ?? word).trim())];
  const box = upload || like.length ? query.box : null;
  const wanted = q || upload || like.length ? { q, upload, like, box, unlike, not } : null;
  if (!wanted && !Object.keys(filters).length) return null;
  return format({ ...wanted, in: targetOf(query), distinct: targetOf(query) === "captions" || null, ...filters });
}

export const isBySimilarity = (parameters) => /(^|&)(q|like|upload)=/.test(parameters);
