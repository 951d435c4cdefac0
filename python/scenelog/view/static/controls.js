// The buttons, the readout and the keys.

import { onEnter, part, toast, write } from "./dom.js";
import { HOUR, count, duration, parseDuration, roughly, stamp } from "./format.js";
import { episodeAt, jump } from "./labels.js";
import { player } from "./player.js";
import { modeAfterDrag } from "./ruler.js";
import { scale } from "./scale.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 8, 16];

const [speed, play, live, field] = ["speed", "play", "live", "time"].map(part);

// What there is to explain, the most pressing first.
function notices({ status, wanted, error }) {
  if (error || !status) return error ?? "Connecting…";
  const { first, last, hasWriter } = status;
  const notes = [];
  if (wanted.mode === "live" && !hasWriter) notes.push("No writer is running. Waiting for one…");
  if (status.position < first) notes.push("The scene that you see has been pruned since.");
  if (!last) notes.push("The store is empty.");
  if (first && first === last)
    notes.push("All history has been pruned, and only its last scene is left.");
  else if (first) notes.push(`The history up to entry ${count(first)} has been pruned or cut off.`);
  return notes.join(" ");
}

let skipped = null;

function render() {
  const { status, wanted } = player;
  write(part("notice"), notices(player));
  part("notice").hidden = !part("notice").textContent;
  part("notice").classList.toggle("error", Boolean(player.error));
  part("timeline").disabled = !status;
  live.classList.toggle("writing", Boolean(status?.hasWriter));
  if (!status) return;
  document.title = `${status.name} – scenelog`;

  const length = status.end - status.start;
  const [now, whole] = [wanted.time - status.start, length].map((it) =>
    duration(it, 3, length >= HOUR),
  );
  if (document.activeElement !== field) field.value = now;
  field.style.width = `${whole.length + 2}ch`;
  write(part("length"), `/ ${whole}`);
  // The spaces are as wide as a digit, so that what follows stands still.
  const [here, all] = [status.position, status.last].map(count);
  write(part("position"), `entry ${here.padStart(all.length, "\u2007")} / ${all}`);
  const episode = episodeAt(wanted.time);
  write(
    part("within"),
    episode ? `${duration(wanted.time - episode.time, 1)} into ${episode.title}` : "",
  );
  write(part("stamp"), stamp(status.stamp));

  play.ariaLabel = (modeAfterDrag ?? wanted.mode) === "play" ? "Pause" : "Play";
  live.ariaPressed = wanted.mode === "live";
  live.title = `Follow the writer (L). ${status.hasWriter ? "One" : "None"} is running.`;
  part("skip").ariaPressed = wanted.skip;
  if (Number(speed.value) !== wanted.speed) {
    speed.replaceChildren(...speeds().map((each) => new Option(`${each}×`, each)));
    speed.value = wanted.speed;
  }
  if (status.skipped && status.skipped !== skipped)
    toast(`Skipped ${roughly(status.skipped)} of a pause`);
  skipped = status.skipped;
}

// The command line may have asked for any speed.
const speeds = () => [...new Set([...SPEEDS, player.wanted.speed])].sort((a, b) => a - b);

function shiftSpeed(direction) {
  player.ask({
    speed: speeds()[speeds().indexOf(player.wanted.speed) + direction] ?? player.wanted.speed,
  });
}

const toggle = (mode) => player.ask({ mode: player.wanted.mode === mode ? "pause" : mode });
const step = (count) => player.ask({ step: count }, { mode: "pause" });

function leap(direction) {
  const [left, right] = scale.range;
  player.seek(scale.time(scale.place(player.wanted.time) + (direction * (right - left)) / 100));
}

// It takes a time since the start, or a date as the readout shows it.
onEnter(field, (text) => {
  const { start, end, time, stamp: own } = player.status;
  const date = /^\s*\d{4}-/.test(text) ? Date.parse(text.trim().replace(" ", "T")) : NaN;
  const asked = Number.isNaN(date) ? start + parseDuration(text) : time + (date - own);
  if (Number.isNaN(asked)) return toast("Type a time such as 12.5 or 1:40, or a date.");
  if (asked < start - 1 || asked > end + 1) {
    toast(`That time is ${asked < start ? "before" : "after"} the recording.`);
  }
  player.seek(asked);
});
field.onfocus = () => field.select();
field.onblur = render;

play.onclick = () => toggle("play");
live.onclick = () => toggle("live");
part("back").onclick = () => step(-1);
part("forward").onclick = () => step(1);
part("skip").onclick = () => player.ask({ skip: !player.wanted.skip });
part("zoom-out").onclick = () => scale.show(null);
speed.onchange = () => player.ask({ speed: Number(speed.value) });

// A click takes the focus from any field and gives it to nothing, so that the keys go on working.
addEventListener("mousedown", (event) => {
  if (event.target.closest("input, select")) return;
  document.activeElement.blur();
  if (event.target.closest("button, .rows")) event.preventDefault();
});

const KEYS = {
  " ": ({ repeat }) => repeat || toggle("play"),
  l: ({ repeat }) => repeat || toggle("live"),
  arrowleft: ({ shiftKey }) => (shiftKey ? leap(-1) : step(-1)),
  arrowright: ({ shiftKey }) => (shiftKey ? leap(1) : step(1)),
  arrowup: () => shiftSpeed(1),
  arrowdown: () => shiftSpeed(-1),
  pageup: () => jump(-1),
  pagedown: () => jump(1),
  home: () => player.seek(player.status.start, player.status.first),
  end: () => player.seek(player.status.end),
};

export function onKey(event) {
  const { target } = event;
  const action = KEYS[event.key?.toLowerCase()];
  if (!action || !player.wanted || event.ctrlKey || event.metaKey || event.altKey) return;
  const isField =
    !event.key.startsWith("Page") &&
    (target.isContentEditable || target.matches("input, textarea"));
  // Only the Tab key gives one of this page's buttons the focus.
  const isPressed =
    event.key === " " && target.ownerDocument === document && target.matches("button");
  if (isField || isPressed) return;
  // vuer's own controls would turn the camera as well.
  event.preventDefault();
  event.stopImmediatePropagation();
  action(event);
}

addEventListener("keydown", onKey, true);
player.on("status", render);
scale.addEventListener("change", () => (part("zoom-out").hidden = !scale.zoom));
