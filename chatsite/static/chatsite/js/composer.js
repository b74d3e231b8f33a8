// The message box. Its text stays until the server has stored it, and survives a reload.

import { onSharedChange, readDraft, saveDraft, tellOtherTabs } from "./drafts.js";
import { clearProblem } from "./problems.js";
import { tray } from "./attachment-tray.js";
import { followDirection, submitOnEnter } from "./text-input.js";

// Above this length the box stops growing with its text, as measuring on every key is too slow.
const LONG_DRAFT_CHARACTERS = 5000;
const SAVE_DELAY_MS = 400;

const form = document.getElementById("composer");
const box = document.getElementById("message");
const sendButton = document.getElementById("send");
const stopButton = document.getElementById("stop");

// Throws an error for the user if the message is too long, or has neither text nor files.
export function checkLength(text, hasFiles) {
  const limit = Number(form.dataset.limit);
  // The server counts an emoji as one character, where `text.length` counts two. The slower, exact
  // count is needed only when the text seems too long.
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
  #saveTimer;
  // The message that is on its way, and whether its text has been erased or changed since.
  #sending = null;
  // What was in the box if Send was pressed again while a message was on its way.
  #sentMeanwhile = null;
  #send;

  constructor({ send, stop }) {
    this.#send = send;
    box.value ||= readDraft("text", "");
    onSharedChange("sent", (sent) => this.#onSentInAnotherTab(sent));
    submitOnEnter(box);
    followDirection(box);
    this.#fitHeight();
    box.addEventListener("input", () => this.#onInput());
    addEventListener("pagehide", () => this.#save());
    box.addEventListener("blur", () => this.#save());
    stopButton.addEventListener("click", stop);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.submit();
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

  // Sends what is in the box. `budget`, if given, applies to this message's turn alone.
  async submit(budget = null) {
    if (this.#sending) {
      this.#sentMeanwhile = box.value;
      return;
    }
    const content = box.value;
    clearProblem();
    checkLength(content, !tray.isEmpty);
    const sending = { content, isChanged: false };
    const conversationId = document.getElementById("chat").dataset.conversation;
    this.#sending = sending;
    this.#sentMeanwhile = null;
    sendButton.ariaBusy = "true";
    let files;
    let isSent;
    try {
      files = await tray.ready();
      // Text that is added at once starts the next message. After a wait, it changes this one.
      const isWanted = ({ wasOffline }) =>
        !sending.isChanged && (!wasOffline || (box.value === content && tray.holdsOnly(files)));
      isSent = !sending.isChanged && (await this.#send({ content, files, budget, isWanted }));
    } finally {
      this.#sending = null;
      sendButton.ariaBusy = null;
    }
    const sendsAgain = box.value === this.#sentMeanwhile;
    if (isSent) {
      tray.release(files);
      if (!sending.isChanged || box.value === content) {
        this.#setText(box.value.slice(content.length));
      }
      const start = content.slice(0, LONG_DRAFT_CHARACTERS);
      const fileIds = files.map((file) => file.id);
      tellOtherTabs(conversationId, "sent", { start, length: content.length, fileIds });
    }
    if (sendsAgain && box.value.trim()) {
      await this.submit();
    }
  }

  // Another tab may have opened with this tab's draft, and sent it.
  #onSentInAnotherTab(sent) {
    if (sent) {
      tray.release(sent.fileIds.map((id) => ({ id })));
      if (box.value.length === sent.length && box.value.startsWith(sent.start)) {
        this.#setText("");
      }
    }
  }

  #onInput() {
    if (this.#sending && !box.value.startsWith(this.#sending.content)) {
      this.#sending.isChanged = true;
    }
    this.#fitHeight();
    clearTimeout(this.#saveTimer);
    this.#saveTimer = setTimeout(() => this.#save(), SAVE_DELAY_MS);
  }

  #fitHeight() {
    const isLong = box.value.length > LONG_DRAFT_CHARACTERS;
    box.classList.toggle("long", isLong);
    if (!CSS.supports("field-sizing", "content")) {
      box.style.height = "";
      box.style.height = isLong ? "" : `${box.scrollHeight}px`;
    }
  }

  #save() {
    clearTimeout(this.#saveTimer);
    saveDraft("text", box.value);
  }
}
