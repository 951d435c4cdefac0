// The timeline's side of the socket. `_playback/controls.py` lists the commands.

// In a narrower window, vuer's panels would cover the scene.
const ROOM_FOR_PANELS = 900;

export class Link {
  #socket = null;
  #sent = 0;

  // Calls `onStatus` with each status, and `onLost` when the server has gone.
  constructor(frame, onStatus, onLost) {
    addEventListener("scenesocket", ({ detail: socket }) => {
      socket.addEventListener("open", () => {
        this.#socket = socket;
        this.send({});
      });
      socket.addEventListener("message", ({ data }) => {
        if (typeof data !== "string") return;
        // The server makes its next frame only then. In a hidden tab it waits.
        requestAnimationFrame(() => socket.send('{"drawn":true}'));
        const status = JSON.parse(data);
        onStatus(status, status.heard === this.#sent);
      });
      socket.addEventListener("close", () => {
        if (socket !== this.#socket) return;
        this.#socket = null;
        onLost();
        this.#awaitServer(frame);
      });
    });
    const query = new URLSearchParams(location.search);
    query.set("framed", "true");
    if (innerWidth < ROOM_FOR_PANELS && !query.has("hideUI")) query.set("hideUI", "true");
    frame.src = `/?${query}`;
  }

  send(command) {
    this.#socket?.send(JSON.stringify({ ...command, id: ++this.#sent }));
  }

  // vuer's client gives up after half a minute.
  async #awaitServer(frame) {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, 2000));
      const answer = await fetch("/", { method: "HEAD" }).catch(() => null);
      if (this.#socket) return;
      if (answer?.ok) return frame.contentWindow.location.reload();
    }
  }
}
