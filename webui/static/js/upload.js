// Searching with an image that is picked, dropped or pasted.

import { preview } from "./api.js";
import { byId } from "./dom.js";
import { showProblem } from "./notices.js";
import { searchAfresh } from "./state.js";

async function searchWith(file) {
  if (!file) return;
  try {
    searchAfresh({ image: { file, key: String(Math.random()), ...(await preview(file)) } });
  } catch (error) {
    showProblem(`${file.name}: ${error.message}`);
  }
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
