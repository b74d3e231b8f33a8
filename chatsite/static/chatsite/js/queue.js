// Queues the messages that are typed during a reply, and sends each once the turn before it has
// ended. The queue is stored once for all tabs, and is read afresh before every change.

import { announce } from "./announcer.js";
import { newRequestId } from "./connection.js";
import { onSharedChange, readShared, saveShared, tabId } from "./drafts.js";
import { discard } from "./attachment-tray.js";

// A tab waits this long before it takes back messages that were typed in another.
const WAIT_FOR_OTHER_TAB_MS = 700;

const list = document.getElementById("queue");

function queued() {
  return readShared("queue", []);
}

function isQueued(message) {
  return queued().some((other) => other.requestId === message.requestId);
}

export class Queue {
  #sending = false;
  // A turn that ended while a message was being sent. A quick turn can end before the server has
  // confirmed that its message is stored.
  #endedWhileSending;
  #send;
  #takeBack;

  constructor({ send, takeBack }) {
    this.#send = send;
    this.#takeBack = takeBack;
    this.#render();
    onSharedChange("queue", () => this.#render());
  }

  // After a comparison the user has yet to pick a reply, so a message that waits for one is not sent.
  add(message, { waitsForComparison }) {
    // The request id is chosen here, so the message is stored once even if two tabs send it.
    const entry = { ...message, requestId: newRequestId(), tabId: tabId(), waitsForComparison };
    this.#store([...queued(), entry]);
    // The browser may have had no room for it, and then it must stay in the message box.
    if (!isQueued(entry)) {
      throw new Error(gettext("This message is too large to queue. Send it when the reply ends."));
    }
    announce(gettext("Queued"));
  }

  // Sends the next message if the reply is whole. Otherwise the user may want to continue it or say
  // something else, so the queued messages go back to the message box.
  async turnEnded(ended) {
    if (this.#sending) {
      this.#endedWhileSending = ended;
    }
    const [next] = queued();
    if (!next || this.#sending || ended.status === "waiting") {
      return;
    }
    if (!ended.isWhole || next.waitsForComparison) {
      return this.#returnAllToComposer();
    }
    // Another tab has already sent the message that waited for this turn.
    if (next.notAfterTurn === ended.turnId) {
      return;
    }
    this.#sending = true;
    this.#endedWhileSending = null;
    try {
      if (await this.#send({ ...next, isWanted: () => isQueued(next) })) {
        const rest = queued().filter((other) => other.requestId !== next.requestId);
        this.#store(rest.map((message) => ({ ...message, notAfterTurn: ended.turnId })));
      }
    } catch (error) {
      await this.#returnAllToComposer();
      throw error;
    } finally {
      this.#sending = false;
    }
    if (this.#endedWhileSending) {
      await this.turnEnded(this.#endedWhileSending);
    }
  }

  async #returnAllToComposer() {
    const returning = queued();
    if (returning.every((message) => message.tabId !== tabId())) {
      await new Promise((resolve) => setTimeout(resolve, WAIT_FOR_OTHER_TAB_MS));
    }
    // Each message is put in front of the box's text, so the last one goes first.
    for (const message of returning.filter(isQueued).reverse()) {
      this.#takeBack(message);
      this.#remove(message);
    }
  }

  #remove(message) {
    this.#store(queued().filter((other) => other.requestId !== message.requestId));
  }

  #store(messages) {
    saveShared("queue", messages.length > 0 ? messages : null);
    this.#render();
  }

  #render() {
    list.replaceChildren(...queued().map((message) => this.#itemFor(message)));
  }

  #itemFor(message) {
    const item = document.getElementById("queued").content.firstElementChild.cloneNode(true);
    item.querySelector(".text").textContent =
      message.content.slice(0, 300) || message.files[0].name;
    item.addEventListener("click", (event) => {
      const action = event.target.closest("button")?.value;
      // The second click of a double click would land on the next message.
      if (action && event.detail <= 1) {
        this.#remove(message);
        document.getElementById("message").focus();
        if (action === "edit") {
          this.#takeBack(message);
        } else {
          message.files.forEach(discard);
        }
      }
    });
    return item;
  }
}
