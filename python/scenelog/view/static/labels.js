// Episodes and marks, as one list in the order of time.

import { part, write } from "./dom.js";
import { duration, roughly } from "./format.js";
import { player } from "./player.js";
import { Rows } from "./rows.js";
import { partition, scale } from "./scale.js";

// Each has a `time` and a `title`. A mark has its `entry`, and an episode its `end` and `state`.
export let marks = [];
export let episodes = [];

let current = null;
let hasRevealed = false;
const rows = new Rows(part("episodes"), { template: "label-row", heightOf, fill, choose });

// An episode's scene has all the entries of its first time.
const compare = (a, b) => a.time - b.time || (a.entry ?? 1e300) - (b.entry ?? 1e300);

// An episode has a line for each of its first properties.
function heightOf({ details }) {
  return 26 + 16 * Math.min(details.length, 6);
}

function fill(row, label) {
  const [title, state, time, details] = row.children;
  write(title, label.title);
  write(state, label.state ? `${label.state}, ${roughly(label.end - label.time)}` : "");
  write(time, duration(label.time - scale.start, 1));
  write(details, label.details.slice(0, 6).join("\n"));
  row.title = [label.title, ...label.details].join("\n");
  row.dataset.state = label.state ?? "mark";
  row.ariaSelected = label === current;
}

function choose({ time, entry, end }) {
  const margin = (end - time) / 20;
  if (margin > 0) scale.show([time - margin, end + margin]);
  player.seek(time, entry);
}

function present() {
  const { time, moment } = player.wanted;
  return { time, entry: moment.entry ?? moment.seek };
}

// Goes to the next or the previous of those that match the search.
export function jump(direction) {
  const isPast = (label) => compare(label, present()) < (direction > 0 ? Number.MIN_VALUE : 0);
  const label = rows.matches[partition(rows.matches, isPast) - (direction < 0)];
  if (label) choose(label);
}

function list() {
  marks = player.lists.marks.map(([time, entry, title]) => ({ time, entry, title, details: [] }));
  episodes = player.lists.episodes.map(([index, state, [time, end], properties]) => {
    const details = properties.map((pair) => pair.join("=").replace(/\s+/g, " "));
    return { time, end, state, title: `Episode ${index}`, details };
  });
  const all = [...marks.sort(compare), ...episodes].sort(compare);
  for (const label of all) {
    label.text = [label.title, label.state ?? "mark", ...label.details].join(" ").toLowerCase();
  }
  rows.set(all);
}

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
