// The address holds the moment, the speed, the zoom and the open panels.

import { toast } from "./dom.js";
import { layout } from "./layout.js";
import { keyOf, player, trackOf } from "./player.js";
import { scale } from "./scale.js";

// Safari refuses over 100 changes in 30 seconds.
const PERIOD = 350;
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
  const [seek, time, entry, speed] = ["at", "time", "entry", "speed"].map(number);
  const mode = has("live") ? "live" : (seek ?? time) === undefined ? undefined : "pause";
  return {
    seek,
    time,
    entry,
    speed,
    mode,
    skip: has("skip") ? all("skip")[0] !== "false" : undefined,
  };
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

function write() {
  if (!player.status) return;
  const { moment, mode, speed, skip, first, last } = player.wanted;
  const [from, to] = scale.zoom ?? [];
  const place =
    mode === "live" || first === last
      ? {}
      : { at: moment.seek, time: moment.time, entry: moment.entry };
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
  const { start, end, store: id } = player.status;
  // Nothing on the page fits another store, as when the writer has started afresh.
  if (store !== null && store !== id) {
    history.replaceState(
      null,
      "",
      location.pathname + location.search + (player.wanted.mode === "live" ? "#live" : ""),
    );
    [store, timer] = [id, true];
    return location.reload();
  }
  if (store === null) {
    if (number("time") < start || number("time") > end)
      toast("The address has a time that is outside this recording.");
    if (number("from") < number("to")) scale.show([number("from"), number("to")]);
  }
  store = id;
  schedule();
});
scale.addEventListener("change", schedule);
layout.addEventListener("change", schedule);
addEventListener("hashchange", () => location.reload());
