// vuer's client, in a frame. It is loaded only while its panel is open, and `tap.js` connects it.

import { onKey } from "./controls.js";
import { part, toast } from "./dom.js";
import { layout } from "./layout.js";
import { player } from "./player.js";

const holder = part("scene");
// Gives the client a frame of the server's, once it is ready for any.
let deliver = null;

layout.addEventListener("change", () => {
  if (layout.panels.has("scene") === holder.hasChildNodes()) return;
  if (holder.hasChildNodes()) {
    deliver = null;
    holder.replaceChildren();
    return player.send({ scene: false });
  }
  const query = new URLSearchParams({
    hideUI: true,
    noBrand: true,
    ...Object.fromEntries(new URLSearchParams(location.search)),
  });
  query.set("framed", true);
  const frame = { title: "Scene", allow: "fullscreen; xr-spatial-tracking", src: `/?${query}` };
  holder.append(Object.assign(document.createElement("iframe"), frame));
});

addEventListener("sceneready", ({ detail }) => {
  deliver = detail;
  holder.firstChild.contentWindow.addEventListener("keydown", onKey, true);
  player.send({ scene: true });
});
addEventListener("sceneedit", () =>
  toast("The viewer only shows the recording, so that edit was undone."),
);
player.on("open", () => deliver && player.send({ scene: true }));
player.on("scene", (frame) => deliver?.(frame));
