// A conversation's WebSocket. It reconnects by itself, and sends a message again until the server
// has answered it.

import { goToLogin } from "./http.js";

// The server closes the socket with these codes when reconnecting would not help.
const CLOSE_LOGGED_OUT = 4401;
const CLOSE_NOT_FOUND = 4404;
const MAX_RECONNECT_PAUSE_MS = 5000;
const QUIET_BEFORE_PING_MS = 15000;
const PING_TIMEOUT_MS = 10000;

export function newRequestId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

// Returns the time zone that the user chose in the settings, or else the browser's.
export function timeZone() {
  const chosen = document.cookie.match(/(?:^|; )chatsite_chosen_zone="?([^;"]*)/)?.[1];
  return chosen || Intl.DateTimeFormat().resolvedOptions().timeZone;
}

// The listener is told of each event (`onEvent`), of a lost socket that will be retried (`onLost`),
// and of a deleted conversation (`onDismissed`).
export class Connection {
  #url;
  #listener;
  #socket;
  #failures = 0;
  #timer;
  // Messages that the server has not answered yet, by request id. The server stores each id only
  // once, so sending a message again is safe.
  #unanswered = new Map();

  constructor(conversationId, listener) {
    const scheme = location.protocol === "https:" ? "wss" : "ws";
    this.#url = `${scheme}://${location.host}/ws/conversations/${conversationId}?html=1`;
    this.#listener = listener;
    addEventListener("online", () => this.reconnect());
    // The socket would look open for a while, and take messages that can no longer be withdrawn.
    addEventListener("offline", () => this.drop());
    this.reconnect();
  }

  get isOpen() {
    return this.#socket.readyState === WebSocket.OPEN;
  }

  reconnect() {
    this.#closeSocket();
    this.#watchForSilence();
    this.#socket = new WebSocket(this.#url);
    this.#socket.onopen = () => this.#resendUnanswered();
    this.#socket.onmessage = (frame) => this.#received(JSON.parse(frame.data));
    this.#socket.onclose = (event) => this.drop(event.code);
  }

  // Resolves to true once the message is stored, and rejects with the server's error if it is not.
  // After a lost connection it is sent again only if `isWanted`, and otherwise resolves to false.
  sendMessage(fields, { requestId: id = newRequestId(), isWanted = () => true } = {}) {
    const frame = { type: "message", request_id: id, ...fields };
    return new Promise((resolve, reject) => {
      this.#unanswered.set(id, { frame, isWanted, resolve, reject });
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

  // Call this when the page has caught up, so that the next reconnection is quick again.
  resetBackoff() {
    this.#failures = 0;
  }

  #closeSocket() {
    clearTimeout(this.#timer);
    if (this.#socket) {
      this.#socket.onopen = null;
      this.#socket.onmessage = null;
      this.#socket.onclose = null;
      this.#socket.close();
    }
  }

  #resendUnanswered() {
    for (const [id, { frame, isWanted, resolve }] of this.#unanswered) {
      if (isWanted({ wasOffline: this.#failures > 0 })) {
        this.send(frame);
      } else {
        this.#unanswered.delete(id);
        resolve(false);
      }
    }
  }

  #received(event) {
    this.#watchForSilence();
    const pending = this.#unanswered.get(event.request_id);
    this.#unanswered.delete(event.request_id);
    if (!pending) {
      this.#listener.onEvent(event);
    } else if (event.type === "accepted") {
      pending.resolve(true);
    } else {
      pending.reject(new Error(event.content));
    }
  }

  // Pings a quiet socket, and drops it if nothing comes back. After sleep or a change of network, a
  // dead socket can look open for minutes.
  #watchForSilence() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#timer = setTimeout(() => this.drop(), PING_TIMEOUT_MS);
      if (this.isOpen) {
        this.send({ type: "ping" });
      }
    }, QUIET_BEFORE_PING_MS);
  }

  // Gives up on this socket, and tries another after a pause.
  drop(code) {
    this.#closeSocket();
    if (code === CLOSE_LOGGED_OUT) {
      goToLogin();
      return;
    }
    if (code === CLOSE_NOT_FOUND) {
      this.#listener.onDismissed();
      return;
    }
    this.#listener.onLost();
    const pause = Math.min(250 * 2 ** this.#failures, MAX_RECONNECT_PAUSE_MS);
    this.#failures += 1;
    // The random factor keeps every page from reconnecting at the same moment after a restart.
    this.#timer = setTimeout(() => this.reconnect(), pause * (0.5 + Math.random() / 2));
  }
}
