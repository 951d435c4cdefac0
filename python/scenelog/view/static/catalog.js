// The store's tracks in order, and what can be plotted of each.

import { keyOf, nameOf, player } from "./player.js";

const NOT_NUMBERS = ["null", "string", "bytes", "object", "image"];
const SPATIAL = ["position", "rotation", "quaternion", "scale"];
const byName = new Intl.Collator("en", { numeric: true }).compare;

// As the server lists them, each with its `key`, its `name`, and the `members` of a dict.
export let tracks = [];

player.on("status", (status) => {
  if (!status.tracks) return;
  // What a control loop logs comes first, and then a headset's input.
  const rank = ({ track, inScene }) => (inScene ? 2 : Number(track[0].startsWith("$")));
  tracks = [...player.tracks.values()].sort(
    (a, b) => rank(a) - rank(b) || byName(a.track[0], b.track[0]),
  );
  for (const listed of tracks) {
    const name = nameOf(listed.track);
    Object.assign(listed, {
      key: keyOf(listed.track),
      name,
      text: name.toLowerCase(),
      members: [],
    });
  }
  for (const listed of tracks) {
    const isNumber = !listed.shape.length && widthOf(listed);
    if (isNumber)
      player.tracks.get(keyOf(listed.track.slice(0, -1)))?.members.push(listed.track.at(-1));
  }
});

// How many numbers a value has. For a dict, those are its members that are single numbers.
export function widthOf({ dtype, shape, members }) {
  if (dtype === "object" && !shape.length) return members.length;
  if (NOT_NUMBERS.includes(dtype) || (dtype === "mixed" && !shape.length)) return 0;
  return shape.reduce((product, length) => product * (length ?? 0), 1);
}

// One of those numbers, as a track of its own and a short name.
export function lineOf({ track, shape, members }, index) {
  if (members.length) return { track: [...track, members[index]], name: members[index] };
  const keys = [];
  for (
    let axis = shape.length - 1, rest = index;
    axis >= 0;
    rest = Math.floor(rest / shape[axis--])
  ) {
    keys.unshift(String(rest % shape[axis]));
  }
  const isSpatial =
    SPATIAL.includes(track.at(-1).split(".").at(-1)) && ["3", "4"].includes(String(shape));
  return { track: [...track, ...keys], name: isSpatial ? "xyzw"[index] : keys.join(",") };
}
