// The teaching panel: the taught classes, a form for a new one, and for the chosen one its figures and its judging.

import { format, targetOf } from "./address.js";
import { json, request } from "./api.js";
import { button, byId, element, fill, iconButton, isPlainKey } from "./dom.js";
import { Judging } from "./judging.js";
import { reloadCollection } from "./search.js";
import { searchAfresh, state, watch } from "./state.js";
import { NOUNS, counted, percent } from "./text.js";

const MIN_SAMPLE = 20;
const MAX_TEXT_EXPORT = 10_000;
const FORMATS = { csv: "CSV", geojson: "GeoJSON", parquet: "GeoParquet" };

const [list, work, facts] = [element("ul", { ariaLabel: "Taught classes" }), element("div", { className: "work" }), element("div", { className: "summary" })];
const notes = element("p", { role: "alert" });
const dialog = element("dialog", { id: "teach", ariaLabel: "Teach a class" }, work,
  element("div", { className: "facts" },
    element("div", { className: "top" }, element("h2", {}, "Taught classes"), iconButton("close", "Close", () => dialog.close())),
    list, notes, facts));

/** The open class: { name, sample, judging }, or null for the form. */
let chosen = null;
let lastCall = Promise.resolve();

export function setUpTeaching() {
  document.body.append(dialog);
  byId("show-teach").onclick = open;
  addEventListener("keydown", (event) => {
    if (!isPlainKey(event) || event.repeat || event.target.matches("input, select")) return;
    if (dialog.open ? chosen?.judging?.press(event.key) : event.key === "t" && !state.query.open && open()) event.preventDefault();
  });
  watch(({ collection }) => [collection], ({ read_only, taught }) => {
    byId("show-teach").hidden = read_only && !taught.length;
    drawList();
  });
}

function open() {
  const { collection: { taught, read_only }, query } = state;
  if (byId("show-teach").hidden) return false;
  dialog.showModal();
  // A search that is under way is most likely meant as the start of a new class.
  const wanted = query.label ?? (query.q || query.like.length ? null : chosen?.name);
  choose((taught.find((one) => one.name === wanted) ?? (read_only ? taught[0] : null))?.name);
  return true;
}

/** Calls go one after another, so that an undo follows the verdict that it takes back. Resolves to null on failure. */
function teach(name, options) {
  async function call() {
    try {
      const body = JSON.stringify({ name, ...options });
      const answer = await json("teach", { method: "POST", headers: { "Content-Type": "application/json" }, body });
      if (name === chosen?.name) answer.taught ? drawFacts(answer.taught) : choose(null);
      if (options.yes || options.no) fill(notes);
      reloadCollection(null).catch(() => {});
      return answer;
    } catch (error) {
      fill(notes, `Nothing was saved. ${error.message}`);
      return null;
    }
  }
  return (lastCall = lastCall.then(call));
}

function choose(name, sample = false, ...notices) {
  chosen = name ? { name, sample } : null;
  fill(notes, notices);
  fill(facts);
  drawList();
  if (!chosen) return showForm();
  if (state.collection.read_only) return showReadOnly(name);
  chosen.judging = new Judging((options) => teach(name, options), sample);
  const mode = (text, value) => button(text, () => choose(name, value), { ariaPressed: sample === value });
  fill(work,
    element("div", { className: "actions" }, element("h1", {}, `Is this “${name}”?`), mode("Teach", false), mode("Check the total", true)),
    chosen.judging.node);
  chosen.judging.node.focus();
}

async function showReadOnly(name) {
  fill(work, element("p", {}, "This server is read-only, so its classes cannot be changed."));
  const { classes } = await json("teach").catch((error) => (fill(notes, error.message), { classes: [] }));
  classes.filter((one) => one.name === chosen?.name && one.name === name).forEach(drawFacts);
}

function drawList() {
  const { taught, class_counts: counts, read_only } = state.collection;
  const entry = (name, ...text) => element("li", {}, button(text, () => choose(name), { ariaPressed: name === chosen?.name }));
  const focused = [...list.children].indexOf(document.activeElement.closest("li"));
  fill(list, taught.map(({ name }) => entry(name, name, element("small", {}, counts[name].toLocaleString("en")))), !read_only && entry(undefined, "New class"));
  list.children[focused]?.firstChild.focus();
}

function showForm() {
  const { query, collection } = state;
  const field = (text, control) => element("label", {}, text, control);
  const name = element("input", { required: true, maxLength: 60, placeholder: "pool", autocomplete: "off" });
  const text = element("input", { value: query.q ?? "", maxLength: 2000, placeholder: "a swimming pool in a garden", autocomplete: "off" });
  const target = element("select", {}, new Option("Images and tiles", "images"), new Option("Objects", "regions", false, collection.regions > 0 && targetOf(query) === "regions"));
  const votes = targetOf(query) === "captions" ? 0 : query.like.length + query.unlike.length;
  const examples = element("input", { type: "checkbox", checked: votes > 0 });
  async function onsubmit(event) {
    event.preventDefault();
    const marked = examples.checked && { yes: query.like.map(Number), no: query.unlike.map(Number) };
    const answer = await teach(name.value, { q: text.value, in: target.value, ...marked, k: 0 });
    if (answer) choose(answer.taught.name, false, answer.notices.join(" "));
  }
  fill(work, element("form", { onsubmit },
    element("h1", {}, "Teach a class"),
    element("p", {}, "Say yes or no to a few dozen items, and skyseek finds and counts the rest."),
    field("Name", name),
    field("What it looks like", text),
    collection.regions > 0 && field("Look among", target),
    votes > 0 && element("label", { className: "check" }, examples, `Start from the ${counted(votes, "hit")} that you marked`),
    element("button", { className: "primary" }, "Start")));
  name.focus();
}

function drawFacts({ name, target, members, yes, no, sampled, estimate }) {
  const section = (title, ...content) => element("section", {}, element("h3", {}, title), ...content);
  const hint = (text) => element("p", { className: "hint" }, text);
  const actions = (...buttons) => element("div", { className: "actions" }, ...buttons);
  const range = ({ value, low, high }, show) => `${show(value)}, between ${show(low)} and ${show(high)}`;
  const [writable, focused] = [!state.collection.read_only, facts.contains(document.activeElement) && document.activeElement.textContent];
  const formats = Object.keys(FORMATS).filter((kind) => members && (kind === "parquet" || members <= MAX_TEXT_EXPORT));
  const checking = chosen.sample ? `Judge ${Math.max(1, MIN_SAMPLE - sampled)} more of the random sample for a first estimate.` : "When the class looks right, choose Check the total.";
  fill(facts,
    section("Found",
      element("p", { className: "figure", id: "members" }, counted(members, NOUNS[target])),
      hint(`From ${yes} yes and ${no} no.`),
      actions(button("Show members", () => showMembers(name, target)))),
    section("True total", estimate ? [
      element("p", { className: "figure", id: "total" }, range(estimate.total, (count) => count.toLocaleString("en"))),
      estimate.precision && element("p", {}, `Precision ${range(estimate.precision, percent)}`),
      element("p", {}, `Recall ${range(estimate.recall, percent)}`),
      hint(`With 95% confidence, from a random sample of ${sampled}. A larger sample narrows it. More teaching starts a new one.`),
    ] : hint(writable ? checking : "No random sample has been judged.")),
    formats.length > 0 && section("Export all members", actions(formats.map((kind) => button(FORMATS[kind], () => download(name, target, kind))))),
    writable && section("This class", actions(button("Rename", () => rename(name)), button("Delete", () => remove(name)))));
  [...facts.querySelectorAll("button")].find((one) => one.textContent === focused)?.focus();
}

function showMembers(name, target) {
  dialog.close();
  searchAfresh({ label: name, in: target });
}

async function download(name, target, kind) {
  try {
    await lastCall;
    const response = await request(`export?${format({ label: name, in: target, format: kind, k: kind === "parquet" ? null : MAX_TEXT_EXPORT })}`);
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: `${name}.${kind}` }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    fill(notes, `Nothing was exported. ${error.message}`);
  }
}

async function rename(name) {
  const typed = prompt("New name", name);
  const answer = typed && (await teach(name, { rename: typed, k: 0 }));
  if (answer) choose(answer.taught.name, chosen?.sample);
}

async function remove(name) {
  const restore = async () => (await teach(name, { undo: true, k: 0 })) && choose(name);
  if (await teach(name, { delete: true, k: 0 })) fill(notes, `Deleted “${name}”. `, button("Undo", restore));
}
