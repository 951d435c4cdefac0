// Runs in vuer's page before its client does.

// In the viewer's frame, the client gets its scene through the viewer's own socket. One socket keeps
// each status in order with the scene that it describes.
if (parent !== window && new URLSearchParams(location.search).has("framed")) {
  class Relay extends EventTarget {
    readyState = WebSocket.CONNECTING;
    #isReady = false;

    constructor(url) {
      super();
      this.url = url;
      setTimeout(() => {
        if (this.readyState !== WebSocket.CONNECTING) return;
        this.readyState = WebSocket.OPEN;
        this.#emit(new Event("open"));
      });
    }

    #emit(event) {
      this[`on${event.type}`]?.(event);
      this.dispatchEvent(event);
    }

    // The client speaks first, once it is ready. What it says is of no use to a recording.
    send() {
      if (this.#isReady) return;
      this.#isReady = true;
      parent.dispatchEvent(
        new CustomEvent("sceneready", { detail: (frame) => this.#receive(frame) }),
      );
    }

    // The client reads blobs one by one, in a queue of its own where scenes could grow stale. A buffer
    // that answers as a blob does is applied before the next message comes.
    #receive(frame) {
      const data = structuredClone(frame, { transfer: [frame] });
      data.arrayBuffer = async () => data;
      this.#emit(new MessageEvent("message", { data }));
    }

    close() {
      this.readyState = WebSocket.CLOSED;
    }
  }

  const isOwn = (url) => new URL(url, location).hostname === location.hostname;
  const Socket = WebSocket;
  Object.defineProperty(Socket, Symbol.hasInstance, {
    value: (socket) => socket instanceof Relay || Socket.prototype.isPrototypeOf(socket),
  });
  window.WebSocket = new Proxy(Socket, {
    construct: (_, [url, ...rest]) => (isOwn(url) ? new Relay(url) : new Socket(url, ...rest)),
  });
}

// The server sends only what changes, so an edit in vuer's panels would stay in every later scene.
// Each is undone at once. Hiding and locking stay, since the tree shows them, and so do the settings
// of the camera, the grid and the lights.
{
  const KEPT = ["hide", "locked", "children"];

  function isSame(before, after, comparesFields) {
    if (before === after) return true;
    if (Array.isArray(before) && Array.isArray(after)) {
      return (
        before.length === after.length &&
        before.every((it, n) => isSame(it, after[n], comparesFields))
      );
    }
    if (typeof before?.tag !== "string" || before.tag !== after?.tag || before.key !== after.key)
      return false;
    const names = comparesFields ? Object.keys({ ...before, ...after }) : [];
    const hasFields = names.every(
      (name) => KEPT.includes(name) || Object.is(before[name], after[name]),
    );
    return hasFields && isSame(before.children, after.children, comparesFields);
  }

  let store;
  function undo(state, before) {
    // The server's events are applied outside any of the reader's.
    if (!window.event?.isTrusted || window.event.type === "message") return;
    const lists = ["children", "rawChildren", "htmlChildren", "bgChildren"];
    if (lists.every((name) => isSame(before[name], state[name], name !== "bgChildren"))) return;
    queueMicrotask(() => {
      stop();
      store.setState(before, true);
      stop = store.subscribe(undo);
      parent.dispatchEvent(new Event("sceneedit"));
    });
  }

  let stop;
  for (const type of ["pointerdown", "keydown", "drop"]) {
    addEventListener(
      type,
      () => (stop ??= (store = window.VUER?.useSceneStore)?.subscribe(undo)),
      true,
    );
  }
}
