// A conversation's socket. It reconnects by itself, and sees each message through to the server.

const SIGNED_OUT = 4401;
const GONE = 4404;
const LONGEST_PAUSE_MS = 5000;
const QUIET_BEFORE_PING_MS = 15000;
const PING_PATIENCE_MS = 10000;

export function newRequestId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

export function timeZone() {
  const chosen = document.cookie.match(/(?:^|; )chatsite_chosen_zone="?([^;"]*)/)?.[1];
  return chosen || Intl.DateTimeFormat().resolvedOptions().timeZone;
}

export class Connection {
  #url;
  #listener;
  #socket;
  #failures = 0;
  #timer;
  // Messages that the server has not answered yet. Their ids make sending them again safe.
  #unanswered = new Map();

  constructor(conversationId, listener) {
    const scheme = location.protocol === "https:" ? "wss" : "ws";
    this.#url = `${scheme}://${location.host}/ws/conversations/${conversationId}?html=1`;
    this.#listener = listener;
    addEventListener("online", () => this.reconnect());
    this.reconnect();
  }

  get isOpen() {
    return this.#socket.readyState === WebSocket.OPEN;
  }

  reconnect() {
    this.#hangUp();
    this.#watchForSilence();
    this.#socket = new WebSocket(this.#url);
    this.#socket.onopen = () => this.#opened();
    this.#socket.onmessage = (frame) => this.#received(JSON.parse(frame.data));
    this.#socket.onclose = (event) => this.drop(event.code);
  }

  // Resolves once the message is stored, and rejects with the reason if it is refused.
  sendMessage(fields, id = newRequestId()) {
    const frame = { type: "message", request_id: id, ...fields };
    return new Promise((resolve, reject) => {
      this.#unanswered.set(id, { frame, resolve, reject });
      if (this.isOpen) {
        this.send(frame);
      }
    });
  }

  send(frame) {
    if (!this.isOpen) {
      throw new Error(gettext("The server cannot be reached."));
    }
    this.#socket.send(JSON.stringify({ ...frame, time_zone: timeZone() }));
  }

  // The page has caught up, so the next failure is a new one.
  confirm() {
    this.#failures = 0;
  }

  #hangUp() {
    clearTimeout(this.#timer);
    if (this.#socket) {
      this.#socket.onclose = this.#socket.onmessage = this.#socket.onopen = null;
      this.#socket.close();
    }
  }

  #opened() {
    for (const { frame } of this.#unanswered.values()) {
      this.send(frame);
    }
  }

  #received(event) {
    this.#watchForSilence();
    const waiting = this.#unanswered.get(event.request_id);
    this.#unanswered.delete(event.request_id);
    if (!waiting) {
      this.#listener.onEvent(event);
    } else if (event.type === "accepted") {
      waiting.resolve();
    } else {
      waiting.reject(new Error(event.content));
    }
  }

  // After sleep or a change of network, a socket can look open for minutes.
  #watchForSilence() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#timer = setTimeout(() => this.drop(), PING_PATIENCE_MS);
      if (this.isOpen) {
        this.send({ type: "ping" });
      }
    }, QUIET_BEFORE_PING_MS);
  }

  // Gives up on this socket, and tries another after a pause.
  drop(code) {
    this.#hangUp();
    if (code === GONE || code === SIGNED_OUT) {
      this.#listener.onDismissed();
      return;
    }
    this.#listener.onLost();
    const pause = Math.min(250 * 2 ** this.#failures++, LONGEST_PAUSE_MS);
    this.#timer = setTimeout(() => this.reconnect(), pause * (0.5 + Math.random() / 2));
  }
}
