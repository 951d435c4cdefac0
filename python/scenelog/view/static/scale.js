// Where each time lies on the ruler and in the plots, which show the same part of the recording.
//
// A *place* is a distance along the whole ruler, in milliseconds. It is the time since the start,
// except that a long pause is drawn short. Otherwise two days' recordings would be two slivers.

import { HOUR, duration } from "./format.js";

const LONG_PAUSE = 600_000;
// Such a pause gets this share of the room that the rest takes, and all of them at most the second.
const [PAUSE_SHARE, PAUSES_SHARE] = [0.04, 0.4];
const SHORTEST_VIEW = 5;
const STEPS = [
  ...[1, 10, 100].flatMap((unit) => [unit, 2 * unit, 5 * unit]),
  ...[1000, 60_000].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 6, 12].map((hours) => hours * HOUR),
];

// It fires "change".
class Scale extends EventTarget {
  start = 0;
  end = 0;
  // The times that are in view, or null for all.
  zoom = null;
  // The times between which the ruler is straight, and their places. Every other part is a pause.
  #times = [0, 1];
  #places = [0, 1];

  fit(start, end, pauses) {
    const long = pauses.filter(
      ([from, to]) => to - from > LONG_PAUSE && start <= from && to <= end,
    );
    const rest = long.reduce((sum, [from, to]) => sum - (to - from), end - start);
    const width = rest * Math.min(PAUSE_SHARE, PAUSES_SHARE / long.length);
    const times = [start, ...(rest >= 1 ? long.flat() : []), end > start ? end : start + 1000];
    if (String(times) === String(this.#times) && end === this.end) return;
    [this.start, this.end, this.#times, this.#places] = [start, end, times, [0]];
    for (let index = 1; index < times.length; index++) {
      const length = times[index] - times[index - 1];
      this.#places.push(this.#places[index - 1] + (index % 2 ? length : Math.min(length, width)));
    }
    this.show(this.zoom);
  }

  place(time) {
    return interpolate(time, this.#times, this.#places);
  }

  time(place) {
    return interpolate(place, this.#places, this.#times);
  }

  // The places of the view's ends.
  get range() {
    return this.zoom?.map((time) => this.place(time)) ?? [0, this.#places.at(-1)];
  }

  // How far across the view a time lies, from 0 to 1.
  across(time) {
    const [left, right] = this.range;
    return (this.place(time) - left) / (right - left);
  }

  timeAcross(share) {
    const [left, right] = this.range;
    return this.time(left + share * (right - left));
  }

  get shortenedPauses() {
    return this.#times.flatMap((time, index, all) =>
      index && index % 2 === 0 ? [[all[index - 1], time]] : [],
    );
  }

  // Zooms to these two times, or out.
  show(times) {
    if (times) this.#showPlaces(...times.map((time) => this.place(time)));
    else this.#showPlaces(0, Infinity);
  }

  #showPlaces(from, to) {
    const [whole, width] = [this.#places.at(-1), Math.max(SHORTEST_VIEW, to - from)];
    const left = Math.max(0, Math.min(whole - width, from));
    this.zoom = width < whole && to > from ? [left, left + width].map((at) => this.time(at)) : null;
    this.dispatchEvent(new Event("change"));
  }

  // A wheel zooms about the pointer, which is that share across, or moves the view sideways.
  wheel(event, share) {
    event.preventDefault();
    const [[left, right], unit] = [this.range, event.deltaMode ? 30 : 1];
    const [x, y] = event.shiftKey ? [event.deltaX + event.deltaY, 0] : [event.deltaX, event.deltaY];
    const width = Math.max(SHORTEST_VIEW, (right - left) * Math.exp((y * unit) / 400));
    const from = left + share * (right - left - width) + (x * unit * width) / 1000;
    this.#showPlaces(from, from + width);
  }

  // Moves the view if `time` has left it.
  reveal(time) {
    const [[left, right], place] = [this.range, this.place(time)];
    if (!this.zoom || (left <= place && place <= right)) return;
    const from = place - (right - left) * (place < left ? 0.5 : 0.1);
    this.#showPlaces(from, from + right - left);
  }

  // Round times since the start, as places with labels, for a view that is so many pixels wide.
  ticks(pixels) {
    const [[left, right], withHours] = [this.range, this.end - this.start >= HOUR];
    const least = ((right - left) * (withHours ? 95 : 75)) / pixels;
    const step = STEPS.find((step) => step >= least) ?? 24 * HOUR * Math.ceil(least / 24 / HOUR);
    const [decimals, ticks] = [Math.max(0, Math.ceil(3 - Math.log10(step))), []];
    for (let index = 0; index < this.#times.length; index += 2) {
      const from = Math.max(this.#times[index], this.time(left)) - this.start;
      const to = Math.min(this.#times[index + 1], this.time(right)) - this.start;
      for (let n = Math.ceil(from / step), most = pixels; n * step <= to && most > 0; n++, most--) {
        const place = this.place(this.start + n * step);
        if (ticks.length && place - ticks.at(-1).place < 0.9 * least) continue;
        ticks.push({ place, label: duration(n * step, decimals, withHours) });
      }
    }
    return ticks;
  }
}

// How many of the sorted `items` pass the test, which the first ones do.
export function partition(items, passes) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

function interpolate(value, from, to) {
  const next = partition(from, (each) => each <= value);
  if (next === 0 || next === from.length) return to.at(next ? -1 : 0);
  const share = (value - from[next - 1]) / (from[next] - from[next - 1]);
  return to[next - 1] + share * (to[next] - to[next - 1]);
}

export const scale = new Scale();
