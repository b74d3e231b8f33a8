// Messages that were typed during a reply. Each is sent once the turn before it has ended.

import { announce } from "./announcer.js";
import { newRequestId } from "./connection.js";
import { keepDraft, readDraft } from "./drafts.js";
import { discard } from "./tray.js";

const list = document.getElementById("queue");

export class Queue {
  #messages = readDraft("queue", []);
  #sending = false;
  // A quick turn can end before its own message is known to be stored.
  #endedMeanwhile;
  #send;
  #takeBack;

  constructor({ send, takeBack }) {
    this.#send = send;
    this.#takeBack = takeBack;
    this.#changed();
  }

  get isEmpty() {
    return this.#messages.length === 0;
  }

  add(message) {
    // With its id fixed now, it is stored once even if two tabs send it.
    this.#messages.push({ ...message, requestId: newRequestId() });
    this.#changed();
    announce(gettext("Queued"));
  }

  // After a stop or a failure the user may want to say something else, so nothing is sent.
  async turnEnded(status) {
    if (this.#sending) {
      this.#endedMeanwhile = status;
    }
    if (this.isEmpty || this.#sending || status === "waiting") {
      return;
    }
    if (status === "stopped" || status === "failed") {
      return this.#giveAllBack();
    }
    const [next] = this.#messages;
    this.#sending = true;
    this.#endedMeanwhile = null;
    try {
      await this.#send(next);
      this.#remove(next);
    } catch (error) {
      this.#giveAllBack();
      throw error;
    } finally {
      this.#sending = false;
    }
    if (this.#endedMeanwhile) {
      await this.turnEnded(this.#endedMeanwhile);
    }
  }

  #giveAllBack() {
    this.#messages.splice(0).reverse().forEach(this.#takeBack);
    this.#changed();
  }

  #remove(message) {
    this.#messages = this.#messages.filter((other) => other !== message);
    this.#changed();
  }

  #changed() {
    keepDraft("queue", this.#messages);
    list.replaceChildren(...this.#messages.map((message) => this.#itemFor(message)));
  }

  #itemFor(message) {
    const item = document.getElementById("queued").content.firstElementChild.cloneNode(true);
    item.querySelector(".text").textContent = message.content.slice(0, 300) || message.files[0].name;
    item.addEventListener("click", (event) => {
      const action = event.target.closest("button")?.value;
      if (action) {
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
