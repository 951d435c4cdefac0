// The list of tracks, with each one's value now. A click opens its plot or its picture.

import { tracks, widthOf } from "./catalog.js";
import { part, toast, write } from "./dom.js";
import { layout } from "./layout.js";
import { player } from "./player.js";
import { Rows } from "./rows.js";

const kindOf = (listed) =>
  listed.dtype === "image" ? "cameras" : widthOf(listed) ? "plots" : null;

function fill(row, listed) {
  const [node, rest, value] = row.querySelectorAll("b, small");
  write(node, listed.track[0]);
  write(rest, listed.name.slice(listed.track[0].length));
  // The value of a row that has just come into view is on its way.
  write(value, player.values.has(listed.key) ? (player.values.get(listed.key) ?? "–") : "");
  row.title = `${listed.name}\n${value.textContent}`;
  row.dataset.kind = kindOf(listed) ?? "";
  row.ariaSelected = layout.cameras.has(listed.key) || layout.plots.has(listed.key);
}

function choose(listed) {
  const kind = kindOf(listed);
  if (!kind) return toast(`${listed.name} has no image, and no numbers of one shape.`);
  layout.toggle(kind, listed.key);
  if (layout[kind].has(listed.key)) part(kind).lastChild.scrollIntoView({ block: "nearest" });
}

const onRender = () =>
  player.watch(
    rows,
    rows.inView.map(({ track }) => track),
  );
const rows = new Rows(part("tracks"), {
  template: "track-row",
  heightOf: () => 38,
  fill,
  choose,
  onRender,
});

player.on("status", (status) => (status.tracks ? rows.set(tracks) : rows.render()));
layout.addEventListener("change", () => rows.render());
