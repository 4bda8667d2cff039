// Numbers, times and hits as text.

import { isBySimilarity } from "./address.js";

export const NOUNS = { images: "image", captions: "caption", regions: "object", changes: "change" };

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const percent = (share) => `${Math.round(100 * share)}%`;

/** 0:07.5, or 1:15:25.0 past an hour. */
export function clock(seconds) {
  const tenths = Math.round(10 * seconds);
  const [hours, minutes] = [Math.floor(tenths / 36000), Math.floor(tenths / 600) % 60];
  const start = hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes;
  return `${start}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export const dayOf = (iso) => iso?.slice(0, 10);

export const dateText = (iso) => iso?.slice(0, 19).replace("T", " ");

/** A day, hour or minute as `count` names it. */
export const periodText = (key) => (key.includes("-") ? dateText(key).replace(/ \d\d$/, "$&:00") : `${key.padEnd(5, ":00")} h into the video`);

/** When a hit was seen: its date, and its time in a video. */
export function whenOf(hit) {
  if (hit.earlier_date) return `${dayOf(hit.earlier_date)} → ${dayOf(hit.date)}`;
  const time = hit.first_seen < hit.last_seen ? `${clock(hit.first_seen)} – ${clock(hit.last_seen)}` : hit.time != null && clock(hit.time);
  return [time, dateText(hit.date)].filter(Boolean).join("\n");
}

/** What ranks a hit. A plain listing has nothing. */
export function scoreOf(hit, parameters) {
  if (hit.count != null) return counted(hit.count, "object");
  if (hit.probability != null) return `${percent(hit.probability)} likely`;
  return isBySimilarity(parameters) || hit.earlier_id ? hit.score.toFixed(3) : "";
}
