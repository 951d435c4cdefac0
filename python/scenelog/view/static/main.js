// Each part listens to the `player`, in the order of these imports.

import "./catalog.js";
import "./labels.js";
import "./ruler.js";
import "./layout.js";
import "./controls.js";
import "./tracks.js";
import "./cameras.js";
import "./plots.js";
import "./scene.js";
import { opening, restoreLayout } from "./address.js";
import { player } from "./player.js";

restoreLayout();
player.connect(opening);
