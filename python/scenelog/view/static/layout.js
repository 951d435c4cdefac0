// Which panels are open. Until the reader opens or closes one, that follows what the store has.

import { tracks, widthOf } from "./catalog.js";
import { part } from "./dom.js";
import { player } from "./player.js";

// In a narrower window, the lists would crowd the rest out.
const ROOM_FOR_LISTS = 900;
const [MOST_CAMERAS, MOST_PLOTS] = [4, 3];
// A track with more numbers is more likely a cloud or a hand than a robot's joints.
const WIDEST_PLOT = 64;

// It fires "change".
class Layout extends EventTarget {
  // Any of "scene", "tracks" and "episodes".
  panels = new Set();
  // The keys of tracks. A plot has the items that it shows, as typed.
  cameras = new Set();
  plots = new Map();
  isChosen = false;

  // Makes a change that the reader has asked for.
  choose(change) {
    change();
    this.isChosen = true;
    this.announce();
  }

  toggle(kind, key) {
    const open = this[kind];
    this.choose(() => open.delete(key) || (kind === "plots" ? open.set(key, "") : open.add(key)));
  }

  announce() {
    for (const button of document.querySelectorAll("[data-panel]")) {
      button.ariaPressed = this.panels.has(button.dataset.panel);
      part(button.dataset.panel).hidden = !this.panels.has(button.dataset.panel);
    }
    const isBare = !(this.panels.has("scene") || this.cameras.size || this.plots.size);
    part("hint").hidden = !(isBare && tracks.length);
    this.dispatchEvent(new Event("change"));
  }
}

export const layout = new Layout();

function suggest() {
  const isLogged = ({ track, inScene }) => !inScene && !track[0].startsWith("$");
  const isMember = ({ track, shape }) => track.length > 2 && !shape.length;
  const cameras = tracks.filter(({ dtype }) => dtype === "image").slice(0, MOST_CAMERAS);
  const fits = (listed) => widthOf(listed) > 0 && widthOf(listed) <= WIDEST_PLOT;
  const plots = tracks
    .filter((it) => isLogged(it) && !isMember(it) && fits(it))
    .slice(0, MOST_PLOTS);
  const [{ marks, episodes }, isWide] = [player.lists, innerWidth >= ROOM_FOR_LISTS];
  const panels = {
    scene:
      player.status.hasScene ||
      tracks.some(({ track, inScene }) => inScene && track[0] !== "scene"),
    tracks: isWide && tracks.length,
    episodes: isWide && marks.length + episodes.length,
  };
  layout.panels = new Set(Object.keys(panels).filter((name) => panels[name]));
  layout.cameras = new Set(cameras.map(({ key }) => key));
  layout.plots = new Map(plots.map(({ key }) => [key, ""]));
}

let hadScene = false;
player.on("status", (status) => {
  if (!(status.tracks || status.marks || status.episodes || (status.hasScene && !hadScene))) return;
  hadScene = status.hasScene;
  if (!layout.isChosen) suggest();
  layout.announce();
});

for (const button of document.querySelectorAll("[data-panel]")) {
  button.onclick = () => layout.toggle("panels", button.dataset.panel);
}
