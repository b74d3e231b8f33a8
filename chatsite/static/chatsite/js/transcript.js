// The turns on the page. All of their HTML comes from the server.

import { fetchHtml, parseHtml } from "./http.js";
import { addToReply } from "./reply.js";
import { keepingPlace } from "./scrolling.js";

const list = document.getElementById("transcript");
const older = document.getElementById("older");
const newer = document.getElementById("newer");

function turnElement(id) {
  return document.getElementById(`turn-${id}`);
}

// Keeps the messages that have not changed, and with them the reader's selection and open cards.
function carryOver(old, fresh) {
  for (const part of fresh.querySelectorAll(".part")) {
    const before = old.querySelector(`.part[data-position="${part.dataset.position}"]`);
    part.toggleAttribute("open", Boolean(before?.open));
    if (before?.isEqualNode(part)) {
      part.replaceWith(before);
    }
  }
  const summary = fresh.querySelector(".summary");
  summary?.toggleAttribute("open", Boolean(old.querySelector(".summary[open]")));
  for (const place of [".question", ".summary-body"]) {
    fresh.querySelector(place)?.append(...old.querySelectorAll(`${place} > .editor`));
  }
}

// A button that is redrawn would otherwise leave the keyboard at the top of the page.
function rememberFocus() {
  const focused = document.activeElement;
  const turn = focused.closest("#transcript > .turn");
  return () => {
    if (turn && !focused.isConnected) {
      const fresh = list.querySelector(`[data-parent="${turn.dataset.parent}"]`) ?? list.lastElementChild;
      const controls = [...(fresh?.querySelectorAll("button:enabled, summary") ?? [])];
      const same = controls.find((control) => control.ariaLabel && control.ariaLabel === focused.ariaLabel);
      const nearest = same ?? fresh?.querySelector(".approval button, .turn-footer button:enabled");
      (nearest ?? document.getElementById("message")).focus({ preventScroll: true });
    }
  };
}

export class Transcript {
  #url;

  constructor(conversationId, onCaughtUp) {
    this.#url = `/c/${conversationId}/turns`;
    whileInView(older, () => this.#loadOlder());
    whileInView(newer, () => this.#loadNewer(onCaughtUp));
  }

  // Makes this turn the last one shown. If `stale`, what is on the page is loaded again.
  async endAt(turnId, stale) {
    const shown = turnElement(turnId);
    if (turnId === null) {
      list.replaceChildren();
    } else if (shown && shown.dataset.status !== "running" && !stale) {
      while (shown.nextElementSibling) {
        shown.nextElementSibling.remove();
      }
    } else {
      const loaded = await fetchHtml(`${this.#url}?tip=${turnId}&count=${list.childElementCount}`);
      const refocus = rememberFocus();
      keepingPlace(() => {
        for (const fresh of loaded.children) {
          carryOver(turnElement(fresh.dataset.turn) ?? fresh.cloneNode(), fresh);
        }
        list.replaceChildren(...loaded.children);
      });
      refocus();
    }
  }

  showTurn(html) {
    const fresh = parseHtml(html).firstElementChild;
    const old = turnElement(fresh.dataset.turn);
    if (old) {
      carryOver(old, fresh);
      old.replaceWith(fresh);
    } else {
      list.append(fresh);
    }
  }

  showProgress(turnId, text) {
    const progress = turnElement(turnId)?.querySelector(".progress");
    if (progress) {
      progress.textContent = text;
    }
  }

  addToReply(event) {
    addToReply(turnElement(event.turn_id).querySelector(".reply"), event);
  }

  // For a turn that the server could not store.
  markEnded(turnId, status) {
    const turn = turnElement(turnId);
    turn?.querySelector(".working")?.remove();
    turn?.setAttribute("data-status", status);
  }

  // Whether the page holds an older stretch of the conversation, after a jump to a message.
  get isBehind() {
    return !newer.hidden;
  }

  set isBehind(isBehind) {
    newer.hidden = !isBehind;
  }

  get lastTurnId() {
    return list.lastElementChild?.dataset.turn ?? null;
  }

  async #loadOlder() {
    const tip = list.firstElementChild?.dataset.parent;
    const loaded = tip && (await fetchHtml(`${this.#url}?tip=${tip}`));
    if (loaded && list.firstElementChild?.dataset.parent === tip) {
      keepingPlace(() => list.prepend(...loaded.children));
    }
    return Boolean(tip) && list.firstElementChild?.dataset.parent !== tip;
  }

  async #loadNewer(onCaughtUp) {
    const last = this.lastTurnId;
    const loaded = await fetchHtml(`${this.#url}?after=${last}`);
    if (!this.isBehind || last !== this.lastTurnId) {
      return this.isBehind;
    }
    if (loaded.childElementCount === 0) {
      onCaughtUp();
    }
    list.append(...loaded.children);
    return this.isBehind;
  }
}

// Calls `load` while the edge is near the view, until it says that there is no more.
function whileInView(edge, load) {
  const options = { root: document.getElementById("scroller"), rootMargin: "600px" };
  let loading = false;
  const observer = new IntersectionObserver(async (entries) => {
    if (loading || !entries.at(-1).isIntersecting) {
      return;
    }
    loading = true;
    if (await load().finally(() => (loading = false))) {
      // Observing afresh reports again if the edge is still in view.
      observer.unobserve(edge);
      observer.observe(edge);
    }
  }, options);
  observer.observe(edge);
}
