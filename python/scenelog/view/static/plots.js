// Plots of numeric tracks. The server reduces each to a bucket for every pixel; see `plots.py`.

import { lineOf, widthOf } from "./catalog.js";
import { color, copyOf, darkMode, onEnter, part, reconcile, toast, write } from "./dom.js";
import { layout } from "./layout.js";
import { keyOf, nameOf, player, trackOf } from "./player.js";
import { scale } from "./scale.js";

const COLORS = [
  "#2f7de1",
  "#e8590c",
  "#2f9e44",
  "#d6336c",
  "#9c6ade",
  "#0ca5b0",
  "#c29500",
  "#a86b4c",
  "#e377c2",
  "#74a816",
  "#7c8796",
  "#5c5ff0",
];
const MOST_LINES = 64;
// A press that moves fewer pixels than this is a click.
const DRAG = 5;

const shown = new Map();
let made = 0;

// Such as "0-2, 7". None if it is anything else, or names an item that is not there.
function parseItems(text, width) {
  const ranges = text
    .split(/[\s,]+/)
    .filter(Boolean)
    .map((range) => range.match(/^(\d+)(?:-(\d+))?$/));
  const ends = ranges.map((range) => range && [Number(range[1]), Number(range[2] ?? range[1])]);
  if (!ends.every((pair) => pair && pair[0] <= pair[1] && pair[1] < width)) return [];
  const items = ends.flatMap(([from, to]) =>
    Array.from({ length: Math.min(to - from + 1, MOST_LINES + 1) }, (_, index) => from + index),
  );
  return items.length <= MOST_LINES ? items : [];
}

// The parts of the view in which a stream has no samples, as places. A track that is written less
// often than twice a second has none, since its value simply holds.
function silences(times, bucketCount) {
  const [left, right] = scale.range;
  const places = [...times.map((time) => scale.place(time)), right];
  const gaps = places.slice(1).map((place, index) => [places[index], place]);
  const usual = gaps.map(([from, to]) => to - from).sort((a, b) => a - b)[gaps.length >> 1];
  const isStream = gaps.length > 10 && usual <= Math.max(500, (2 * (right - left)) / bucketCount);
  return gaps.filter(([from, to]) => isStream && to - from > Math.max(500, 10 * usual));
}

// The answer's times, and uPlot's columns. Each bucket is a vertical stroke, from which its last value
// is held.
function decode(answer, lineCount) {
  const text = atob(answer);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const numbers = new Float64Array(bytes.buffer);
  const buckets = numbers.length / (1 + 3 * lineCount);
  const [left, right] = scale.range;
  const times = [...numbers.subarray(0, buckets)];
  const places = times.map((time) => Math.max(left, scale.place(time)));
  const lines = Array.from({ length: lineCount }, (_, line) => {
    const own = numbers.subarray(buckets * (1 + 3 * line), buckets * (4 + 3 * line));
    return Array.from([...own, own.at(-1) ?? NaN], (number) =>
      Number.isNaN(number) ? null : number,
    );
  });
  return [times, [[...places.flatMap((place) => [place, place, place]), right], ...lines]];
}

// Where the labels would be too long to tell apart, as a timestamp's are, they count from the first.
function tickLabels(numbers) {
  const short = (it) =>
    Math.abs(it) >= 1e6 ? it.toExponential(1) : String(Number(it.toPrecision(6)));
  if (new Set(numbers.map(short)).size === numbers.length) return numbers.map(short);
  return numbers.map((number, index) => (index ? `+${short(number - numbers[0])}` : short(number)));
}

// A tracked pose is a matrix by columns, so these items are where it is.
function usualItems(key, width) {
  const isPose = trackOf(key)[0].startsWith("$input/") && width >= 16 && width % 16 === 0;
  return isPose ? "12-14" : `0-${Math.min(width, COLORS.length) - 1}`;
}

class Plot {
  id = ++made;
  element = copyOf("plot");
  lines = [];
  #key;
  #chart = null;
  #silences = [];
  #playhead = Object.assign(document.createElement("div"), { className: "playhead" });
  #resizes = new ResizeObserver(() => this.#resize());
  // What was last asked for, and the lines of the answer that is awaited, if one is.
  #asked = "";
  #awaited = null;
  #restsUntil = 0;

  constructor(key) {
    this.#key = key;
    const [title, field, close] = this.element.querySelectorAll("b, input, button");
    title.textContent = title.title = nameOf(trackOf(key));
    close.onclick = () => layout.toggle("plots", key);
    onEnter(field, (text) => this.#chooseItems(text));
    field.onblur = () => this.update(true);
    this.#resizes.observe(this.#find(".chart"));
  }

  #find(selector) {
    return this.element.querySelector(selector);
  }

  #chooseItems(text) {
    const width = widthOf(player.tracks.get(this.#key));
    if (text.trim() && !parseItems(text, width).length) {
      return toast(`Give up to ${MOST_LINES} items from 0 to ${width - 1}, such as 0-2, 7.`);
    }
    layout.choose(() =>
      layout.plots.set(
        this.#key,
        text
          .trim()
          .split(/[\s,]+/)
          .join(","),
      ),
    );
  }

  // Follows the track's type and the chosen items.
  update(mustRebuild) {
    const listed = player.tracks.get(this.#key);
    const [width, typed] = [listed ? widthOf(listed) : 0, layout.plots.get(this.#key) ?? ""];
    const text = parseItems(typed, width).length ? typed : usualItems(this.#key, width);
    const lines = parseItems(text, width).map((index) => ({ index, ...lineOf(listed, index) }));
    this.#find("label").hidden = width < 2;
    write(this.#find("small"), `of ${width}`);
    if (!width) write(this.#find(".legend"), "This track has no numbers here.");
    if (!mustRebuild && JSON.stringify(lines) === JSON.stringify(this.lines)) return;
    [this.lines, this.#asked, this.#find("input").value] = [lines, "", text];
    this.#chart?.destroy();
    this.#chart = lines.length ? this.#makeChart() : null;
    if (lines.length)
      this.#find(".legend").replaceChildren(...lines.map((line) => this.#entry(line)));
  }

  // A click on a line's name shows it alone, or all again.
  #entry({ index, name }) {
    const entry = document.createElement("button");
    entry.style.setProperty("--swatch", COLORS[index % COLORS.length]);
    entry.append(name && `${name}:`, document.createElement("output"));
    entry.onclick = () => this.#chooseItems(this.lines.length > 1 ? String(index) : "");
    return entry;
  }

  #size() {
    const { clientWidth: width, clientHeight: height } = this.#find(".chart");
    return { width: Math.max(width, 100), height: Math.max(height, 40) };
  }

  #makeChart() {
    const axis = { stroke: color("faint"), font: "11px system-ui, sans-serif", gap: 3 };
    Object.assign(axis, { grid: { stroke: color("line"), width: 1 }, ticks: { show: false } });
    const ticks = (chart) => scale.ticks(chart.width - 60);
    const splits = (chart) => ticks(chart).map(({ place }) => place);
    const values = (chart) => ticks(chart).map(({ label }) => label);
    const paths = uPlot.paths.stepped({ align: 1 });
    const line = ({ index }) => ({
      stroke: COLORS[index % COLORS.length],
      // A line of one pixel is drawn many times as fast as a wider one.
      width: 1 / devicePixelRatio,
      paths,
      points: { show: false },
    });
    const options = {
      ...this.#size(),
      padding: [6, 18, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: DRAG } },
      scales: { x: { time: false, range: () => scale.range } },
      axes: [
        { ...axis, size: 20, splits, values },
        { ...axis, size: 56, space: 22, values: (_, numbers) => tickLabels(numbers) },
      ],
      series: [{}, ...this.lines.map(line)],
      hooks: {
        setSelect: [(chart) => this.#zoomTo(chart)],
        draw: [(chart) => this.#fadeSilences(chart)],
      },
    };
    const chart = new uPlot(options, [[], ...this.lines.map(() => [])], this.#find(".chart"));
    const share = ({ clientX }) =>
      (clientX - chart.over.getBoundingClientRect().left) / chart.over.clientWidth;
    let pressed;
    chart.over.onpointerdown = (event) => (pressed = event.clientX);
    chart.over.onpointerup = (event) => {
      if (Math.abs(event.clientX - pressed) < DRAG) player.seek(scale.timeAcross(share(event)));
    };
    chart.over.ondblclick = () => scale.show(null);
    // A plain wheel scrolls through the plots. A touchpad's pinch comes with Ctrl.
    const onWheel = (event) =>
      (event.ctrlKey || event.shiftKey) && scale.wheel(event, share(event));
    chart.over.addEventListener("wheel", onWheel, { passive: false });
    chart.over.append(this.#playhead);
    return chart;
  }

  #zoomTo(chart) {
    const [{ left, width }, whole] = [chart.select, chart.over.clientWidth];
    chart.setSelect({ left: 0, width: 0 }, false);
    if (width >= DRAG) scale.show([left, left + width].map((x) => scale.timeAcross(x / whole)));
  }

  #resize() {
    this.#chart?.setSize(this.#size());
    this.render();
  }

  render() {
    if (!this.#chart || !player.wanted) return;
    const share = scale.across(player.wanted.time);
    this.#playhead.hidden = !(-0.001 <= share && share <= 1.001);
    this.#playhead.style.left = `${100 * share}%`;
    this.element.querySelectorAll("output").forEach((output, index) => {
      write(output, player.values.get(keyOf(this.lines[index].track)) ?? "–");
    });
    this.#ask();
  }

  // It waits for one answer at a time. New entries get at most a fifth of the server's time.
  #ask() {
    const [buckets, { first, last }] = [Math.min(4096, this.#chart.width), player.status];
    const view = String([buckets, scale.zoom]);
    const asked = `${view}/${[first, last, scale.start, scale.end]}`;
    if (this.#awaited || asked === this.#asked) return;
    if (this.#asked.startsWith(`${view}/`) && performance.now() < this.#restsUntil) return;
    [this.#asked, this.#awaited] = [asked, { lines: this.lines, since: performance.now() }];
    const edges = Array.from({ length: buckets + 1 }, (_, edge) =>
      scale.timeAcross(edge / buckets),
    );
    const [node, path] = trackOf(this.#key);
    const lines = this.lines.map(({ track }) => track.slice(2));
    this.element.ariaBusy = true;
    player.askForPlot({ id: this.id, node, path, lines, edges });
  }

  take({ numbers, error }) {
    const { lines, since } = this.#awaited;
    const rest = Math.max(100, 4 * (performance.now() - since));
    [this.#awaited, this.#restsUntil] = [null, performance.now() + rest];
    if (error) toast(`Cannot plot ${nameOf(trackOf(this.#key))}: ${error}`);
    else if (lines === this.lines) this.#draw(...decode(numbers, lines.length));
    this.element.ariaBusy = false;
    this.render();
    setTimeout(() => shown.get(this.#key) === this && this.render(), rest + 1);
  }

  #draw(times, columns) {
    this.#silences = silences(times, this.#chart.width);
    this.#chart.setData(columns);
  }

  #fadeSilences({ ctx: pen, bbox, valToPos }) {
    pen.save();
    Object.assign(pen, { fillStyle: color("page"), globalAlpha: 0.75 });
    for (const ends of this.#silences) {
      const [from, to] = ends.map((place) => Math.max(bbox.left, valToPos(place, "x", true)));
      pen.fillRect(from + 1, bbox.top - 1, Math.max(0, to - from - 2), bbox.height + 2);
    }
    pen.restore();
  }

  forget() {
    [this.#awaited, this.#asked] = [null, ""];
  }

  destroy() {
    this.#resizes.disconnect();
    this.#chart?.destroy();
  }
}

function render() {
  shown.forEach((plot) => plot.render());
  player.watch(
    shown,
    [...shown.values()].flatMap(({ lines }) => lines.map(({ track }) => track)),
  );
}

function update(mustRebuild) {
  reconcile(part("plots"), shown, layout.plots, (key) => new Plot(key));
  shown.forEach((plot) => plot.update(mustRebuild));
  render();
}

player.on("open", () => shown.forEach((plot) => plot.forget()));
player.on("status", render);
player.on("plot", (answer) =>
  [...shown.values()].find(({ id }) => id === answer.plot)?.take(answer),
);
scale.addEventListener("change", render);
layout.addEventListener("change", () => update(false));
darkMode.addEventListener("change", () => update(true));
