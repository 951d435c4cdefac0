// The page's side of the socket. The server holds the state; the page shows it, and sends commands.
// `_playback/controls.py` lists those.

const RETRY = 1000;

// Its events are "open", "status", "scene" for vuer's frames, and "plot" for an answer.
class Player extends EventTarget {
  // What the server last told, or null while there is no store to show.
  status = null;
  // What the controls show: that, or what has been asked for since.
  wanted = null;
  error = null;
  // Each is a list, or for `tracks` and `values` a map by `keyOf`.
  lists = { marks: [], episodes: [], pauses: [] };
  tracks = new Map();
  values = new Map();

  #socket = null;
  #sent = 0;
  #watchers = new Map();
  #watched = "";

  on(type, listener) {
    this.addEventListener(type, ({ detail }) => listener(detail));
  }

  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  // `opening` gives the first command of each connection.
  connect(opening) {
    const socket = new WebSocket(`${location.protocol.replace("http", "ws")}//${location.host}/`);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      [this.#socket, this.#watched] = [socket, ""];
      this.send(opening());
      this.#emit("open");
    };
    socket.onmessage = ({ data }) => {
      if (typeof data !== "string") return this.#emit("scene", data);
      const answer = JSON.parse(data);
      if ("plot" in answer) return this.#emit("plot", answer);
      // The server makes its next frame only then. In a hidden tab it waits.
      requestAnimationFrame(() => this.#socket?.send('{"drawn":true}'));
      this.#take(answer);
    };
    socket.onclose = () => {
      this.#socket = this.status = this.wanted = null;
      this.error = "The viewer has stopped. Waiting for it…";
      this.#emit("status", {});
      setTimeout(() => this.connect(opening), RETRY);
    };
  }

  #take(status) {
    for (const [name, list] of Object.entries(this.lists)) {
      if (status[name])
        this.lists[name] = list.slice(0, status[name].keep).concat(status[name].add);
    }
    for (const listed of status.tracks ?? []) this.tracks.set(keyOf(listed.track), listed);
    this.values = new Map(status.values?.map(([track, text]) => [keyOf(track), text]));
    this.error = status.error;
    this.status = "store" in status ? status : null;
    if (status.heard === this.#sent || !this.wanted || !this.status) {
      this.wanted = this.status && { ...status };
    }
    this.#emit("status", status);
  }

  send(command) {
    this.#socket?.send(JSON.stringify({ ...command, id: ++this.#sent }));
  }

  askForPlot(plot) {
    this.#socket?.send(JSON.stringify({ plot }));
  }

  ask(command, expected = command) {
    if (!this.wanted) return;
    this.send(command);
    Object.assign(this.wanted, expected);
    this.#emit("status", {});
  }

  // Without `entry`, the scene has all the entries of that time. A `command` may lead near it.
  seek(asked, entry, command) {
    if (!this.wanted) return;
    const time = Math.max(this.status.start, Math.min(this.status.end, asked));
    const mode = this.wanted.mode === "live" ? "pause" : this.wanted.mode;
    this.ask(command ?? { time, entry }, { time, mode, moment: { time, entry } });
  }

  // Has the server tell the values of these tracks, in place of those that `watcher` had.
  watch(watcher, tracks) {
    const values = [...this.#watchers.set(watcher, tracks).values()].flat();
    const text = JSON.stringify(values);
    if (text !== this.#watched && this.#socket) this.send({ values });
    this.#watched = this.#socket ? text : "";
  }
}

export const player = new Player();

// A track is a node's key, a property, and any keys into that. This names it in the address too.
export const keyOf = (track) => track.map(encodeURIComponent).join("/");
export const trackOf = (key) => key.split("/").map(decodeURIComponent);
export const nameOf = (track) => track.join(" › ");
