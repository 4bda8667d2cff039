// Playing and stepping through a video from a hit's moment. The server sends single frames, so any codec plays.

import { imageUrl } from "./api.js";
import { element, fill, icon, iconButton } from "./dom.js";
import { clock } from "./text.js";

const STEP_SECONDS = 0.2;

export function player(viewer, hit, duration) {
  const last = Math.max(hit.time, duration - STEP_SECONDS);
  const slider = element("input", { type: "range", ariaLabel: "Time", max: last, step: "any", oninput: () => stepTo(slider.valueAsNumber) });
  const [readout, toggle] = [element("output"), iconButton("play", "Play", () => (playing ? pause() : play()))];
  let [time, playing, loading] = [hit.time, null, null];

  /** Frames load one at a time. Times that are asked for meanwhile give way to the latest. */
  function show(wanted) {
    time = wanted === hit.time ? wanted : Math.min(last, Math.max(0, Number(wanted.toFixed(3))));
    slider.value = time;
    readout.value = clock(time);
    viewer.frame.classList.toggle("moved", time !== hit.time);
    return (loading ??= load().finally(() => (loading = null)));
  }

  async function load() {
    for (let loaded; loaded !== time; ) {
      viewer.image.src = (loaded = time) === hit.time ? imageUrl(hit.id, "image") : imageUrl(hit.id, "frame", { time });
      await viewer.image.decode().catch(pause);
    }
  }

  async function play() {
    const start = { time: time < last ? time : 0, clock: performance.now() };
    setPlaying(start);
    do {
      const due = start.time + (performance.now() - start.clock) / 1000;
      await Promise.all([show(due), new Promise((resolve) => setTimeout(resolve, 100))]);
    } while (playing === start && time < last && slider.isConnected);
    if (playing === start) pause();
  }

  function setPlaying(start) {
    playing = start;
    toggle.title = toggle.ariaLabel = start ? "Pause" : "Play";
    fill(toggle, icon(start ? "pause" : "play"));
  }

  const pause = () => setPlaying(null);
  const stepTo = (wanted) => pause() ?? show(wanted);
  show(hit.time);
  return element("div", { className: "player" },
    toggle,
    iconButton("left", "Step back", () => stepTo(time - STEP_SECONDS)),
    iconButton("right", "Step forward", () => stepTo(time + STEP_SECONDS)),
    slider, readout,
    iconButton("pin", "Back to the hit", () => stepTo(hit.time)));
}
