import { loadCollection } from "./api.js";
import { setUpDetail } from "./detail.js";
import { element } from "./dom.js";
import { setUpFilters } from "./filters.js";
import { setUpMap } from "./map.js";
import { showMessage } from "./notices.js";
import { setUpResults } from "./results.js";
import { setUpSearchBar, setUpTheme } from "./searchbar.js";
import { announce } from "./state.js";
import { setUpUpload } from "./upload.js";

setUpTheme();
try {
  await loadCollection();
} catch (error) {
  showMessage("The collection cannot be opened", error.message, element("button", { onclick: () => location.reload() }, "Try again"));
  throw error;
}
for (const setUp of [setUpFilters, setUpResults, setUpDetail, setUpUpload, setUpMap, setUpSearchBar]) setUp();
document.body.classList.remove("starting");
announce();
