// The context meter beside the message box, and the warning above the box of what the next reply
// will lack. Both take in the draft and its files.

import { tray } from "./attachment-tray.js";
import { compact } from "./compaction.js";
import { parseHtml } from "./http.js";
import { inspect } from "./inspector.js";
import { inspectDraft } from "./next-request.js";

const FULL_AT_PERCENT = 80;
const OFFER_COMPACT_AT_PERCENT = 50;
// The server is asked only once the typing has paused for this long.
const TYPING_PAUSE_MS = 800;
const CHANGE_PAUSE_MS = 50;
// A new chat has nothing to measure until it has a file, or a draft of this length.
const LONG_DRAFT_CHARACTERS = 1000;

const meter = document.getElementById("meter");
const compactButton = document.getElementById("compact-now");
const forecast = document.getElementById("forecast");
const box = document.getElementById("message");

export class Meter {
  #conversation;
  #isRunning = false;
  #timer;
  #latestReading;
  #forecastHtml = "";

  constructor() {
    box.addEventListener("input", () => this.#readAfter(TYPING_PAUSE_MS));
    const trayObserver = new MutationObserver(() => this.#readAfter(CHANGE_PAUSE_MS));
    trayObserver.observe(document.getElementById("tray"), { childList: true });
    meter.addEventListener("click", () => inspect(this.#conversation));
    compactButton.addEventListener("click", async (event) => {
      if (event.detail <= 1) {
        await compact(this.#conversation, "/compact");
      }
    });
    this.#readAfter(CHANGE_PAUSE_MS);
  }

  follow(conversation) {
    this.#conversation = conversation;
    clearTimeout(this.#timer);
    // Every snapshot also dispatches "running", so the meter is read after any change.
    conversation.addEventListener("running", ({ detail: isRunning }) => {
      this.#isRunning = isRunning;
      this.read();
    });
  }

  // Brings the meter and the warning up to date, and returns the reading if there is one.
  async read() {
    clearTimeout(this.#timer);
    const isWorthReading =
      this.#conversation || !tray.isEmpty || box.value.length >= LONG_DRAFT_CHARACTERS;
    // While a reply is being written, the next request cannot be known.
    const reading =
      isWorthReading && !this.#isRunning ? inspectDraft(this.#conversation, "composer") : null;
    this.#latestReading = reading;
    let context = null;
    try {
      context = await reading;
    } catch (error) {
      // The model, the server or a file is missing. Sending reports that, so just hide the meter.
      console.warn(error);
    }
    if (reading === this.#latestReading) {
      this.#show(context);
    }
    return context;
  }

  #readAfter(pause) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.read(), pause);
  }

  #show(context) {
    this.#showForecast(context?.html ?? "");
    if (!context) {
      meter.hidden ||= !this.#isRunning;
      compactButton.hidden = true;
      return;
    }
    const percent = Math.round((100 * context.tokens) / context.budget);
    meter.querySelector("circle + circle").setAttribute("stroke-dasharray", `${percent} 100`);
    meter.querySelector(".share").textContent = `${percent}%`;
    meter.classList.toggle("full", percent >= FULL_AT_PERCENT);
    meter.hidden = false;
    // Compacting keeps the latest turn, so it needs an earlier one.
    const hasEarlierTurns =
      context.parts.some((part) => part.name === "turns") &&
      document.querySelectorAll("#transcript .turn").length > 1;
    compactButton.hidden = !hasEarlierTurns || percent < OFFER_COMPACT_AT_PERCENT;
    const toolHistorySize = interpolate(gettext("Now %s tokens."), [
      context.tool_history_tokens.toLocaleString(),
    ]);
    document.getElementById("at-stake").textContent = toolHistorySize;
    document.getElementById("assumed-window").hidden = !context.window_is_assumed;
  }

  // An unchanged warning is left alone, so that a screen reader does not say it again.
  #showForecast(html) {
    forecast.classList.toggle("no-draft", !box.value && tray.isEmpty);
    if (html !== this.#forecastHtml) {
      this.#forecastHtml = html;
      forecast.replaceChildren(parseHtml(html));
    }
  }
}
