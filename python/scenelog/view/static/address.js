// The address holds the moment, the speed, the zoom and the open panels.

import { toast } from "./dom.js";
import { layout } from "./layout.js";
import { keyOf, player, trackOf } from "./player.js";
import { scale } from "./scale.js";

// Safari refuses over 100 changes in 30 seconds.
const PERIOD = 350;
// With `store`, these are the command that leads back to the scene.
const MOMENT = ["seek", "time", "entry", "position", "after"];
const PANELS = ["scene", "tracks", "episodes"];

// Keys stay as they are, since `keyOf` has encoded each of their parts.
const fields = () =>
  location.hash
    .slice(1)
    .split("&")
    .map((field) => field.split("="));
const all = (name) =>
  fields()
    .filter(([own, value]) => own === name && value)
    .map(([, value]) => value);
const number = (name) => all(name).map(Number).find(Number.isFinite);
const has = (name) => fields().some(([own]) => own === name);

function tidyKey(key) {
  try {
    return trackOf(key).length > 1 ? [keyOf(trackOf(key))] : [];
  } catch {
    return [];
  }
}

// The first command of a connection.
export function opening() {
  const command = Object.fromEntries([...MOMENT, "speed"].map((name) => [name, number(name)]));
  const mode = has("live") ? "live" : has("seek") || has("time") ? "pause" : undefined;
  const skip = has("skip") ? all("skip")[0] !== "false" : undefined;
  return { ...command, store: all("store")[0], mode, skip };
}

export function restoreLayout() {
  if (!has("panels")) return layout.announce();
  layout.choose(() => {
    layout.panels = new Set(
      all("panels")[0]
        ?.split(",")
        .filter((name) => PANELS.includes(name)),
    );
    layout.cameras = new Set(all("camera").flatMap(tidyKey));
    const plots = all("plot").map((plot) => plot.split(":"));
    layout.plots = new Map(
      plots.flatMap(([key, items = ""]) => tidyKey(key).map((own) => [own, items])),
    );
  });
}

function write(hasMoment = true) {
  if (!player.status) return;
  const { moment, mode, speed, skip, first, last } = player.wanted;
  const [from, to] = (hasMoment && scale.zoom) || [];
  const place = hasMoment && mode !== "live" && first < last ? moment : {};
  const pairs = Object.entries({ ...place, speed, skip, from, to }).filter(
    ([, value]) => value !== undefined,
  );
  const parts = [...(mode === "live" ? ["live"] : []), ...pairs.map((pair) => pair.join("="))];
  if (layout.isChosen || player.tracks.size) {
    parts.push(
      `panels=${[...layout.panels]}`,
      ...[...layout.cameras].map((key) => `camera=${key}`),
    );
    parts.push(...[...layout.plots].map(([key, items]) => `plot=${key}${items && `:${items}`}`));
  }
  if (`#${parts.join("&")}` !== location.hash)
    history.replaceState(null, "", `#${parts.join("&")}`);
}

let [timer, written] = [null, -Infinity];
function schedule() {
  timer ??= setTimeout(
    () => {
      [timer, written] = [null, performance.now()];
      write();
    },
    written + PERIOD - performance.now(),
  );
}

let store = null;
player.on("status", () => {
  if (!player.status) return;
  const { start, end, time, first, store: id } = player.status;
  // No moment fits another store, as when the writer has started afresh.
  if (store !== null && store !== id) {
    write(false);
    [store, timer] = [id, true];
    return location.reload();
  }
  if (store === null) {
    // A prune may have moved the times.
    const moved = all("store")[0] === id ? time - number("time") : 0;
    const isGone = moved
      ? number("position") <= first
      : number("time") < start || number("time") > end;
    if (isGone) toast("The address has a moment that is outside this recording.");
    else if (number("from") < number("to"))
      scale.show(["from", "to"].map((it) => number(it) + (moved || 0)));
  }
  store = id;
  schedule();
});
scale.addEventListener("change", schedule);
layout.addEventListener("change", schedule);
addEventListener("hashchange", () => location.reload());
