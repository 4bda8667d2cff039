// Searching with an image, or within an area file, that is picked, dropped or pasted.

import { postFile } from "./api.js";
import { byId } from "./dom.js";
import { retry } from "./search.js";
import { navigate, searchAfresh, showToast } from "./state.js";

const AREA_FILE = /\.(geojson|json|gpkg|zip)$/i;
const SHAPEFILE_PART = /\.(shp|shx|dbf|prj|cpg)$/i;

async function send(file, path, field, use) {
  showToast(`Reading ${file.name}…`);
  try {
    use((await postFile(path, field, file)).id);
    showToast(null);
    retry(); // A file that has expired gets the same id when it is sent again.
  } catch (error) {
    showToast(`${file.name}: ${error.message}`);
  }
}

export const uploadArea = (file) => send(file, "area", "file", (within) => navigate({ within, bbox: null }));

function searchWith(file) {
  if (!file) return;
  if (SHAPEFILE_PART.test(file.name)) showToast("A Shapefile is several files. Zip them together, and drop the zip file.");
  else if (AREA_FILE.test(file.name)) uploadArea(file);
  else send(file, "uploads", "image", (upload) => searchAfresh({ upload }));
}

export function setUpUpload() {
  const [picker, target] = [byId("file"), byId("drop")];
  byId("pick").onclick = () => picker.click();
  picker.onchange = () => {
    searchWith(picker.files[0]);
    picker.value = "";
  };
  addEventListener("paste", (event) => searchWith(event.clipboardData.files[0]));
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    target.hidden = false;
  });
  addEventListener("dragleave", (event) => (target.hidden ||= !event.relatedTarget));
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    target.hidden = true;
    searchWith(event.dataTransfer.files[0]);
  });
}
