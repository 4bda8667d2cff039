// A bar chart of how many items pass the filters over time. A click on a bar lists its items.

import { filtersOf, format, tabOf } from "./address.js";
import { json } from "./api.js";
import { byId, element, fill } from "./dom.js";
import { navigate, searchAfresh, state, watch } from "./state.js";
import { NOUNS, counted, periodText } from "./text.js";

const MILLISECONDS = { day: 86_400_000, hour: 3_600_000, minute: 60_000 };
const MAX_BARS = 2000;
const MAX_NUMBERED_BARS = 24;

const [panel, toggle, unitMenu] = ["timeline", "show-timeline", "timeline-unit"].map(byId);

const hasTimes = ({ collection, query }) =>
  ["images", "regions"].includes(tabOf(query)) && (collection.dates.length > 0 || collection.examples.some((hit) => hit.time != null));

/** The address says off, auto or a unit. Without that, the chart shows for objects. */
const choiceOf = ({ query }) => query.counts ?? (tabOf(query) === "regions" ? "auto" : "off");

export function setUpTimeline() {
  toggle.onclick = () => navigate({ counts: panel.hidden ? "auto" : "off" }, { replace: true });
  unitMenu.onchange = () => navigate({ counts: unitMenu.value }, { replace: true });
  let aborter;
  // The chosen bar's own filter is left out, so that the other bars stay.
  const parametersOf = ({ query }) => format({ ...filtersOf(query), during: null, in: tabOf(query) });
  watch((now) => [hasTimes(now), choiceOf(now), parametersOf(now), now.collection], async (possible, choice, parameters) => {
    aborter?.abort();
    toggle.hidden = !possible;
    toggle.ariaPressed = !(panel.hidden = !possible || choice === "off");
    if (panel.hidden) return;
    const { signal } = (aborter = new AbortController());
    try {
      draw(await count(parameters, choice, signal));
    } catch (error) {
      if (!signal.aborted) show(`No counts. ${error.message}`, []);
    }
  });
  watch(({ query }) => [query.during], markChosenBar);
}

/** Unless a unit is chosen, take the longest that gives more than one bar. */
async function count(parameters, choice, signal) {
  let answer;
  for (const unit of choice in MILLISECONDS ? [choice] : Object.keys(MILLISECONDS)) {
    const { rows, target } = await json(`count?${parameters}&by=${unit}`, { signal });
    const bins = rows.filter((row) => row[unit]).map((row) => ({ key: row[unit], count: row.count }));
    if (bins.length || !answer) answer = { unit, target, bins, untimed: rows.find((row) => !row[unit])?.count };
    if (bins.length > 1) break;
  }
  return answer;
}

/** A key is 2024-05-31, 2024-05-31T14 or 2024-05-31T14:05. For a video with no clock it is 00 or 00:05. */
function millisecondsOf(key) {
  const [day, time = "0"] = key.includes("-") ? key.split("T") : ["1970-01-01", key];
  const [hours, minutes = 0] = time.split(":");
  return Date.parse(day) + hours * MILLISECONDS.hour + minutes * MILLISECONDS.minute;
}

function draw({ unit, target, bins, untimed }) {
  unitMenu.value = unit;
  if (bins.length > MAX_BARS) return show(`That is ${counted(bins.length, unit)}. Choose a longer unit, or narrow the dates.`, []);
  bins.sort((one, other) => millisecondsOf(one.key) - millisecondsOf(other.key));
  const times = bins.map(({ key }) => millisecondsOf(key));
  // Time runs in proportion, unless only some of the videos have a clock.
  const places = new Set(bins.map(({ key }) => key.includes("-"))).size > 1 ? times.map((_, place) => place) : times;
  const width = bins.length > 1 ? Math.min(...places.slice(1).map((place, before) => place - places[before])) : 1;
  const [span, highest] = [places.at(-1) - places[0] + width, Math.max(...bins.map((bin) => bin.count))];
  panel.style.setProperty("--bar", `${(100 * width) / span}%`);
  const noun = NOUNS[target];
  const bars = bins.map(({ key, count }, place) => {
    const title = `${periodText(key)}: ${counted(count, noun)}`;
    const choose = () => searchAfresh({ during: state.query.during === key ? null : key });
    const bar = element("button", { value: key, title, ariaLabel: title, onclick: choose },
      element("span", {}, bins.length <= MAX_NUMBERED_BARS && element("small", {}, count.toLocaleString("en"))));
    bar.style.left = `${(100 * (places[place] - places[0])) / span}%`;
    bar.firstChild.style.height = `${(100 * count) / highest}%`;
    return bar;
  });
  const total = counted(bins.reduce((sum, bin) => sum + bin.count, 0), noun);
  const which = state.query.label ? ` of class ${state.query.label}` : "";
  show(`${total}${which}${untimed ? `, and ${untimed.toLocaleString("en")} with no ${unit}` : ""}`, bars);
}

function show(summary, bars) {
  byId("timeline-total").textContent = summary;
  fill(byId("bars"), bars);
  fill(byId("timeline-ends"), [...new Set([bars[0], bars.at(-1)])].map((bar) => bar && element("span", {}, periodText(bar.value))));
  markChosenBar();
}

function markChosenBar() {
  for (const bar of byId("bars").children) bar.ariaPressed = bar.value === state.query.during;
}
