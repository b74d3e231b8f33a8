// The message box. Its text stays until the server has stored it, and survives a reload.

import { keepDraft, readDraft } from "./drafts.js";
import { clearProblem } from "./problems.js";
import { tray } from "./tray.js";
import { followDirection, submitOnEnter } from "./typing.js";

// Beyond this, fitting the box to its text on every key is too slow.
const LONG_DRAFT = 5000;

const form = document.getElementById("composer");
const box = document.getElementById("message");
const sendButton = document.getElementById("send");
const stopButton = document.getElementById("stop");

export function checkLength(text, hasFiles) {
  const limit = Number(form.dataset.limit);
  // Counted in characters as the server counts them, where an emoji is one.
  const length = text.length > limit ? [...text].length : text.length;
  if (length > limit) {
    const numbers = { length: length.toLocaleString(), limit: limit.toLocaleString() };
    const message = gettext("The message has %(length)s characters, and the limit is %(limit)s.");
    throw new Error(interpolate(message, numbers, true));
  }
  if (!text.trim() && !hasFiles) {
    throw new Error(gettext("The message is empty."));
  }
}

export class Composer {
  #saving;
  #sending = false;

  constructor({ send, stop }) {
    box.value ||= readDraft("text", "");
    submitOnEnter(box);
    followDirection(box);
    this.#fit();
    box.addEventListener("input", () => this.#edited());
    addEventListener("pagehide", () => this.#saving && this.#save());
    stopButton.addEventListener("click", stop);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit(send);
    });
  }

  set running(isRunning) {
    if (document.activeElement === (isRunning ? sendButton : stopButton)) {
      box.focus();
    }
    sendButton.ariaLabel = isRunning ? gettext("Queue") : gettext("Send");
    stopButton.hidden = !isRunning;
  }

  // Puts an unsent message back, in front of whatever has been typed since.
  takeBack({ content, files }) {
    this.#setText([content, box.value].filter(Boolean).join("\n\n"));
    tray.restore(files);
    box.focus();
  }

  #setText(text) {
    box.value = text;
    box.dispatchEvent(new Event("input"));
    this.#save();
  }

  async #submit(send) {
    if (this.#sending) {
      return;
    }
    const content = box.value;
    clearProblem();
    checkLength(content, !tray.isEmpty);
    this.#sending = sendButton.disabled = true;
    try {
      const files = await tray.ready();
      await send({ content, files });
      tray.release(files);
    } finally {
      this.#sending = sendButton.disabled = false;
    }
    // What was typed while it was on its way is the start of the next message.
    if (box.value.startsWith(content)) {
      this.#setText(box.value.slice(content.length));
    }
  }

  #edited() {
    this.#fit();
    clearTimeout(this.#saving);
    this.#saving = setTimeout(() => this.#save(), 400);
  }

  #fit() {
    const isLong = box.value.length > LONG_DRAFT;
    box.classList.toggle("long", isLong);
    if (!CSS.supports("field-sizing", "content")) {
      box.style.height = "";
      box.style.height = isLong ? "" : `${box.scrollHeight}px`;
    }
  }

  #save() {
    clearTimeout(this.#saving);
    this.#saving = null;
    keepDraft("text", box.value);
  }
}
