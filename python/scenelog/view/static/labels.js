// Episodes and marks, as one list in the order of time.

import { part, write } from "./dom.js";
import { duration, roughly } from "./format.js";
import { player } from "./player.js";
import { Rows } from "./rows.js";
import { partition, scale } from "./scale.js";

const [LINE_LENGTH, MOST_LINES] = [36, 8];
// Within this many milliseconds of an episode's start, the one before is the previous.
const JUST_BEGUN = 1000;
const OUTCOMES = { true: " ✓", false: " ✗" };

// Each has a `time` and a `title`. A mark has its `entry`, and an episode its `end` and `state`.
export let marks = [];
export let episodes = [];

let current = null;
let hasRevealed = false;
const rows = new Rows(part("episodes"), { template: "label-row", heightOf, fill, choose });

// An episode's scene has all the entries of its first time.
const compare = (a, b) => a.time - b.time || (a.entry ?? 1e300) - (b.entry ?? 1e300);

function heightOf({ lines }) {
  return 26 + 16 * lines.length;
}

// Short properties share a line.
function packed(properties) {
  const lines = [];
  for (const text of properties) {
    const fits = lines.length && lines.at(-1).length + text.length + 3 <= LINE_LENGTH;
    lines.push(fits ? `${lines.pop()} · ${text}` : text);
  }
  return lines.length > MOST_LINES
    ? [...lines.slice(0, 4), "…", ...lines.slice(5 - MOST_LINES)]
    : lines;
}

function fill(row, label) {
  const [title, state, time, details] = row.children;
  write(title, label.title);
  write(state, label.state ? `${label.state}, ${roughly(label.end - label.time)}` : "");
  write(time, duration(label.time - scale.start, 1));
  write(details, label.lines.join("\n"));
  row.title = [label.title, ...label.details].join("\n");
  row.dataset.state = label.state ?? "mark";
  row.ariaSelected = label === current;
}

function choose({ time, entry, end }) {
  const margin = (end - time) / 20;
  if (margin > 0) scale.show([time - margin, end + margin]);
  if (end === undefined) player.seek(time, entry);
  else player.seek(time, undefined, { begin: time });
}

function present() {
  const { time, moment } = player.wanted;
  return { time, entry: moment.entry ?? moment.seek };
}

// Goes to the next or the previous of those that match the search.
export function jump(direction) {
  const isPast = (label) => compare(label, present()) <= 0;
  const isHere = ({ time, end, ...mark }) =>
    end === undefined
      ? compare({ time, ...mark }, present()) === 0
      : present().time - time < Math.min(JUST_BEGUN, end - time + 1);
  let index = partition(rows.matches, isPast) - (direction < 0);
  while (direction < 0 && index > 0 && isHere(rows.matches[index])) index--;
  const label = rows.matches[index];
  if (label) choose(label);
}

function list() {
  marks = player.lists.marks.map(([time, entry, title]) => ({
    time,
    entry,
    title,
    details: [],
    lines: [],
  }));
  episodes = player.lists.episodes.map(([index, state, [time, end], properties]) => {
    const details = properties.map((pair) => pair.join("=").replace(/\s+/g, " "));
    const outcome = OUTCOMES[properties.find(([name]) => name === "success")?.[1]];
    const title = `Episode ${index}${typeof outcome === "string" ? outcome : ""}`;
    return { time, end, state, title, details, lines: packed(details) };
  });
  const all = [...marks.sort(compare), ...episodes].sort(compare);
  for (const label of all) {
    label.text = [label.title, label.state ?? "mark", ...label.details].join(" ").toLowerCase();
  }
  episodes.sort(compare);
  rows.set(all);
}

export const episodeAt = (time) => episodes.findLast((it) => it.time <= time && time <= it.end);

player.on("status", (status) => {
  if (status.marks || status.episodes) list();
  if (!player.wanted) return;
  const index = partition(rows.matches, (label) => compare(label, present()) <= 0) - 1;
  const before = current;
  current = rows.matches[index];
  rows.render();
  hasRevealed &&= before && current && compare(before, current) === 0;
  if (current && !hasRevealed) hasRevealed = rows.reveal(index);
});
