// The ruler of time, with the episodes and the marks along its top.

import { color, darkMode, part } from "./dom.js";
import { duration, roughly } from "./format.js";
import { episodeAt, episodes, marks } from "./labels.js";
import { player } from "./player.js";
import { partition, scale } from "./scale.js";

// In pixels: the height of the episodes' lane, that of a mark, and how far from one the pointer may be.
const [LANE, MARK, REACH] = [16, 8, 5];
const MOST_ROWS = 4;

const [ruler, tip] = [part("ruler"), part("tip")];
const [canvas, playhead] = ruler.children;
const x = (time) => scale.across(time) * ruler.clientWidth;

// While the playhead is held: the mode to go on in.
export let modeAfterDrag = null;

function draw() {
  const { clientWidth: width, clientHeight: height } = ruler;
  [canvas.width, canvas.height] = [width, height].map((side) => side * devicePixelRatio);
  if (!player.status || !width) return;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  const colors = {};
  const use = (name) => (pen.fillStyle = colors[name] ??= color(name));
  const span = (from, to, top, tall) => {
    const [left, right] = [Math.max(0, x(from)), Math.min(width, x(to))];
    if (left <= right) pen.fillRect(left, top, Math.max(1, right - left - 1), tall);
    return [left, right - left];
  };

  use("pause");
  for (const [from, to] of player.lists.pauses) span(from, to, LANE, height);
  use("faint");
  for (const [from, to] of scale.shortenedPauses) {
    const [text, middle] = [roughly(to - from), (x(from) + x(to)) / 2];
    const room = pen.measureText(text).width;
    if (room < x(to) - x(from)) pen.fillText(text, middle - room / 2, LANE - 4);
  }
  for (const { place, label } of scale.ticks(width)) {
    const at = Math.min(width - 1, Math.round(x(scale.time(place))));
    pen.fillRect(at, LANE, 1, height);
    if (at + pen.measureText(label).width + 4 <= width) pen.fillText(label, at + 4, height - 5);
  }
  // Episodes that overlap, as those of merged robots do, share the lane's height.
  const ends = [];
  const rowOf = ({ time, end }) => {
    const row = [...ends, -Infinity].findIndex((last) => last <= time);
    ends[row] = end;
    return row % MOST_ROWS;
  };
  const rows = episodes.map(rowOf);
  const tall = (LANE - 1) / Math.min(ends.length, MOST_ROWS);
  episodes.forEach(({ time, end, state, title }, index) => {
    use(state);
    const [left, room] = span(time, end, 1 + rows[index] * tall, tall - 1);
    use("on-state");
    const fits = (text) => pen.measureText(text).width + 8 < room;
    const text =
      room > 20 && ends.length === 1 && [title, title.replace("Episode ", "")].find(fits);
    if (text) pen.fillText(text, left + 4, LANE - 4);
  });
  // A tick at most for every few pixels, so that it costs the same for any number of marks.
  use("mark");
  for (let from = 0, mark; (mark = marks[partition(marks, ({ time }) => x(time) < from)]);) {
    if (x(mark.time) > width || (scale.zoom && mark.time > scale.zoom[1])) break;
    pen.fillRect(
      Math.max(0, Math.min(width - 2, Math.round(x(mark.time)) - 1)),
      LANE - 2,
      2,
      MARK + 2,
    );
    from = x(mark.time) + 3;
  }
  movePlayhead();
}

function movePlayhead() {
  const { time } = player.wanted ?? {};
  const at = x(time);
  playhead.hidden = !(-1 <= at && at <= ruler.clientWidth + 1);
  playhead.style.left = `${at}px`;
  ruler.ariaValueText = player.wanted ? duration(time - scale.start) : null;
}

// What the pointer is on: a time, and in the lane perhaps a mark or an episode.
function under({ clientX, clientY }) {
  const box = ruler.getBoundingClientRect();
  const share = Math.max(0, Math.min(1, (clientX - box.left) / box.width));
  const [at, time] = [share * box.width, scale.timeAcross(share)];
  const after = partition(marks, (mark) => mark.time < time);
  const distance = (mark) => Math.abs(x(mark.time) - at);
  const [near] = marks
    .slice(Math.max(0, after - 1), after + 1)
    .sort((a, b) => distance(a) - distance(b));
  const isOnMark =
    near && !modeAfterDrag && clientY - box.top < LANE + MARK && distance(near) <= REACH;
  return { at, share, time, mark: isOnMark ? near : null };
}

function point(event) {
  const { at, time, mark } = under(event);
  const [from, to] = player.lists.pauses.find(([from, to]) => from < time && time < to) ?? [];
  const about = mark?.title ?? (to ? `a pause of ${roughly(to - from)}` : episodeAt(time)?.title);
  tip.hidden = false;
  tip.textContent = duration((mark?.time ?? time) - scale.start) + (about ? ` · ${about}` : "");
  tip.style.left = `${Math.max(0, Math.min(ruler.clientWidth - tip.offsetWidth, at - tip.offsetWidth / 2))}px`;
}

// A press on a mark stays there until the pointer has moved away.
let pressedMarkAt = null;
ruler.onpointerdown = (event) => {
  if (!player.wanted || event.button) return;
  const { time, mark } = under(event);
  pressedMarkAt = mark && event.clientX;
  modeAfterDrag = player.wanted.mode === "play" ? "play" : "pause";
  ruler.setPointerCapture(event.pointerId);
  player.ask({ mode: "pause" });
  player.seek(mark?.time ?? time, mark?.entry);
};
ruler.onpointermove = (event) => {
  if (!player.wanted) return;
  point(event);
  if (pressedMarkAt !== null && Math.abs(event.clientX - pressedMarkAt) > REACH)
    pressedMarkAt = null;
  if (modeAfterDrag && pressedMarkAt === null) player.seek(under(event).time);
};
ruler.onlostpointercapture = () => {
  // At the end, play would start again from the beginning.
  const mode = player.wanted?.time < scale.end ? modeAfterDrag : "pause";
  modeAfterDrag = null;
  player.ask({ mode });
};
ruler.onpointerleave = () => (tip.hidden = true);
ruler.ondblclick = () => scale.show(null);
ruler.addEventListener("wheel", (event) => scale.wheel(event, under(event).share), {
  passive: false,
});

let shownTime = null;
player.on("status", (status) => {
  // A running writer would move the ruler under the pointer.
  if (player.status && !modeAfterDrag) {
    scale.fit(player.status.start, player.status.end, player.lists.pauses);
    if (shownTime !== null && player.wanted.time !== shownTime) scale.reveal(player.wanted.time);
  }
  shownTime = player.wanted?.time ?? null;
  if (status.marks || status.episodes || status.pauses || !player.status) draw();
  movePlayhead();
});
scale.addEventListener("change", draw);
darkMode.addEventListener("change", draw);
new ResizeObserver(draw).observe(ruler);
