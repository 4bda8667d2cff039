// The buttons for the theme, the map, a link to share, and exports.

import { format } from "./address.js";
import { generationOf, request } from "./api.js";
import { byId, element } from "./dom.js";
import { reloadCollection } from "./search.js";
import { navigate, showToast, state, watch } from "./state.js";

const WIDE_PIXELS = 800;

export function setUpTheme() {
  const root = document.documentElement;
  root.dataset.theme = localStorage.theme ?? "";
  byId("theme").onclick = () => {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  };
}

export function setUpToolbar() {
  setUpMapButton();
  byId("copy-link").onclick = () => copyLink().catch(() => showToast("No link was copied: the server does not answer."));
  byId("formats").onclick = ({ target }) => target.value && download(target.value).catch((error) => showToast(`Nothing was exported. ${error.message}`));
  watch(({ results }) => [results.hits.length], (count) => (byId("export").disabled = !count));
}

function setUpMapButton() {
  const [button, pane] = [byId("show-map"), byId("map-pane")];
  const wide = innerWidth > WIDE_PIXELS;
  let started;
  button.onclick = () => navigate({ map: pane.hidden ? "on" : "off" }, { replace: true });
  watch(({ query, collection }) => [query.map, collection], (wanted, { bounds, examples }) => {
    // Unless the address says otherwise, the map shows where there is room and much of the collection has a place.
    const byDefault = wide && 3 * examples.filter((hit) => hit.bounds).length >= examples.length;
    button.hidden = !bounds;
    button.ariaPressed = !(pane.hidden = !bounds || (wanted ? wanted === "off" : !byDefault));
    if (!pane.hidden) started ??= import("./map/map.js").then(({ setUpMap }) => setUpMap());
  });
}

async function copyLink() {
  const { token } = await (await fetch("token")).json();
  const address = new URL(`?${format({ ...state.query, token })}`, location);
  // navigator.clipboard does not exist on plain HTTP, which is how a team's server is often reached.
  const field = element("input", { value: address });
  document.body.append(field);
  field.select();
  const copied = document.execCommand("copy");
  field.remove();
  byId("copy-link").focus();
  showToast(`${copied ? "Link copied." : `Copy this link: ${address}`}${token ? " It holds the token, so it opens the whole collection." : ""}`);
}

async function download(kind) {
  const { parameters, results, collection } = state;
  byId("formats").hidePopover();
  const response = await request(`export?${parameters}&${format({ format: kind, k: results.hits.length })}`);
  if (generationOf(response) !== collection.generation) {
    return reloadCollection("The collection has changed, so nothing was exported. Check the new hits, then export again.");
  }
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: response.headers.get("Content-Disposition").split("filename=")[1] }).click();
  URL.revokeObjectURL(href);
}
