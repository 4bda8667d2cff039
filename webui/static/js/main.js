import { overview } from "./api.js";
import { setUpDetail } from "./detail.js";
import { button } from "./dom.js";
import { setUpFilters } from "./filters.js";
import { setUpToast, showMessage } from "./messages.js";
import { setUpResults } from "./results.js";
import { setUpSearch } from "./search.js";
import { setUpSearchBar } from "./searchbar.js";
import { update } from "./state.js";
import { setUpTeaching } from "./teach.js";
import { setUpTimeline } from "./timeline.js";
import { setUpTheme, setUpToolbar } from "./toolbar.js";
import { setUpUpload } from "./upload.js";

setUpTheme();
try {
  update({ collection: await overview() });
} catch (error) {
  showMessage("The collection cannot be opened", error.message, button("Try again", () => location.reload()));
  throw error;
}
setUpSearch();
setUpSearchBar();
setUpToolbar();
setUpFilters();
setUpResults();
setUpTimeline();
setUpDetail();
setUpTeaching();
setUpUpload();
setUpToast();
document.body.classList.remove("starting");
