// The message box. Its text stays until the server has stored it, and survives a reload.

import { clearProblem, showProblem } from "./problems.js";
import { followDirection, submitOnEnter } from "./typing.js";

const DRAFTS = "chatsite:draft:";
// Beyond this, fitting the box to its text on every key is too slow.
const LONG_DRAFT = 5000;

const form = document.getElementById("composer");
const box = document.getElementById("message");
const sendButton = document.getElementById("send");
const stopButton = document.getElementById("stop");

export function checkLength(text) {
  const limit = Number(form.dataset.limit);
  // Counted in characters as the server counts them, where an emoji is one.
  const length = text.length > limit ? [...text].length : text.length;
  if (length > limit) {
    const numbers = { length: length.toLocaleString(), limit: limit.toLocaleString() };
    const message = gettext("The message has %(length)s characters, and the limit is %(limit)s.");
    throw new Error(interpolate(message, numbers, true));
  }
  if (!text.trim()) {
    throw new Error(gettext("The message is empty."));
  }
}

export class Composer {
  #draftKey;
  #saving;
  #sending = false;

  constructor(draftName, { send, stop }) {
    this.#draftKey = DRAFTS + draftName;
    box.value ||= localStorage.getItem(this.#draftKey) ?? "";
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
    document.getElementById("logout").addEventListener("submit", () => this.#forgetDrafts());
  }

  set running(isRunning) {
    if (document.activeElement === (isRunning ? sendButton : stopButton)) {
      box.focus();
    }
    sendButton.hidden = isRunning;
    stopButton.hidden = !isRunning;
  }

  renameDraft(draftName) {
    localStorage.removeItem(this.#draftKey);
    this.#draftKey = DRAFTS + draftName;
    this.#save();
  }

  async #submit(send) {
    if (this.#sending) {
      return;
    }
    const text = box.value;
    clearProblem();
    checkLength(text);
    this.#sending = sendButton.disabled = true;
    try {
      await send(text);
    } finally {
      this.#sending = sendButton.disabled = false;
    }
    // What was typed while it was on its way is the start of the next message.
    if (box.value.startsWith(text)) {
      box.value = box.value.slice(text.length);
      box.dispatchEvent(new Event("input"));
      this.#save();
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
    try {
      if (box.value) {
        localStorage.setItem(this.#draftKey, box.value);
      } else {
        localStorage.removeItem(this.#draftKey);
      }
    } catch {
      showProblem(gettext("This draft is too large for the browser to keep across a reload."));
    }
  }

  #forgetDrafts() {
    box.value = "";
    for (const key of Object.keys(localStorage).filter((name) => name.startsWith(DRAFTS))) {
      localStorage.removeItem(key);
    }
  }
}
