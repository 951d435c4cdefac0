// A picture for each camera.

import { copyOf, part, reconcile, write } from "./dom.js";
import { roughly } from "./format.js";
import { layout } from "./layout.js";
import { keyOf, nameOf, player, trackOf } from "./player.js";

const holder = part("cameras");
const shown = new Map();
let asked = "";

function make(key) {
  const element = copyOf("camera");
  const [title, note, age, close, image] = element.querySelectorAll(
    "b, small, output, button, img",
  );
  title.textContent = title.title = image.alt = nameOf(trackOf(key));
  image.hidden = true;
  image.onerror = () => write(note, "This image does not decode.");
  close.onclick = () => layout.toggle("cameras", key);
  return { element, note, age, image };
}

function ask() {
  const cameras = [...layout.cameras].map(trackOf);
  if (JSON.stringify(cameras) !== asked) player.send({ cameras });
  asked = JSON.stringify(cameras);
}

// Takes the number of columns that gives pictures of 4 to 3 the most room.
function arrange() {
  const { clientWidth: width, clientHeight: height } = holder;
  const size = (columns) =>
    Math.min(width / columns / 4, height / Math.ceil(shown.size / columns) / 3);
  const counts = [...shown.keys()].map((_, index) => index + 1).sort((a, b) => size(b) - size(a));
  holder.style.setProperty("--columns", counts[0] ?? 1);
}

player.on("status", ({ pictures = [], ages }) => {
  for (const { track, url, range } of pictures) {
    const camera = shown.get(keyOf(track));
    if (!camera) continue;
    camera.image.hidden = !url;
    if (url) camera.image.src = url;
    const depths = range?.map((depth) => Number(depth.toPrecision(4))).join(" to ") ?? "";
    write(camera.note, url ? depths : "No image at this time");
  }
  for (const [key, { element, age }] of ages ? shown : []) {
    const [, since] = ages.find(([track]) => keyOf(track) === key) ?? [];
    write(age, since ? `${roughly(since)} old` : "");
    element.classList.toggle("stale", Boolean(since));
  }
});
player.on("open", () => {
  asked = "";
  ask();
});
layout.addEventListener("change", () => {
  reconcile(holder, shown, layout.cameras, make);
  arrange();
  ask();
});
new ResizeObserver(arrange).observe(holder);
