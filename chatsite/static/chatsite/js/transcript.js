// Adds, replaces and loads the turns on the page. All of their HTML comes from the server.

import { fetchHtml, parseHtml } from "./http.js";
import { addToReply } from "./streaming-reply.js";
import { keepingPlace, stopFollowing } from "./scrolling.js";
import { markTurns } from "./turn-marks.js";

const list = document.getElementById("transcript");
const older = document.getElementById("older");
const newer = document.getElementById("newer");

function turnElement(id) {
  return document.getElementById(`turn-${id}`);
}

// The HTML that each turn on the page was drawn from, without the lines on what was learned.
const drawnFrom = new WeakMap();

function rememberHtml(turns) {
  for (const turn of turns) {
    const copy = turn.cloneNode(true);
    copy.querySelector(".learned")?.replaceChildren();
    drawnFrom.set(turn, copy.outerHTML);
  }
}

async function fetchTurns(url) {
  const loaded = await fetchHtml(url);
  rememberHtml(loaded.children);
  return loaded;
}

// Returns the element to show for a turn that has been loaded again. Learning changes turns while
// the user reads or types, so a turn in which nothing else has changed keeps its element, and with
// it the selection and the focus.
function updatedTurn(fresh) {
  const old = turnElement(fresh.dataset.turn);
  if (!old || drawnFrom.get(old) !== drawnFrom.get(fresh)) {
    carryOverState(old ?? fresh.cloneNode(), fresh);
    return fresh;
  }
  const [before, after] = [old, fresh].map((turn) => turn.querySelector(".learned"));
  if (before && !before.isEqualNode(after)) {
    before.replaceWith(after);
  }
  return old;
}

// Makes these the turns on the page, without moving any that is there already.
function showOnly(turns) {
  for (const old of [...list.children].filter((turn) => !turns.includes(turn))) {
    old.remove();
  }
  turns.forEach((turn, index) => {
    if (list.children[index] !== turn) {
      list.insertBefore(turn, list.children[index] ?? null);
    }
  });
  markTurns();
}

// Moves state from a turn's old element to its fresh one: which cards are open, any open editor,
// and the unchanged parts themselves, so that the reader's selection survives.
function carryOverState(old, fresh) {
  for (const part of fresh.querySelectorAll(".part")) {
    const before = old.querySelector(`.part[data-position="${part.dataset.position}"]`);
    part.toggleAttribute("open", Boolean(before?.open));
    if (before?.isEqualNode(part)) {
      part.replaceWith(before);
    }
  }
  const summary = fresh.querySelector(".summary");
  summary?.toggleAttribute("open", Boolean(old.querySelector(".summary[open]")));
  for (const container of [".question", ".summary-body"]) {
    fresh.querySelector(container)?.append(...old.querySelectorAll(`${container} > .editor`));
  }
}

// Returns a function that refocuses the focused control after its turn has been redrawn. Without
// that, the keyboard focus would fall back to the top of the page.
function rememberFocus() {
  const focused = document.activeElement;
  const turn = focused.closest("#transcript > .turn");
  return () => {
    if (turn && !focused.isConnected) {
      const fresh =
        list.querySelector(`[data-parent="${turn.dataset.parent}"]`) ?? list.lastElementChild;
      const controls = [...(fresh?.querySelectorAll("button:enabled, summary") ?? [])];
      const sameControl = controls.find(
        (control) => control.ariaLabel && control.ariaLabel === focused.ariaLabel,
      );
      const replacement =
        sameControl ?? fresh?.querySelector(".approval button, .turn-footer button:enabled");
      (replacement ?? document.getElementById("message")).focus({ preventScroll: true });
    }
  };
}

export class Transcript {
  #url;

  constructor(conversationId, onCaughtUp) {
    this.#url = `/c/${conversationId}/turns`;
    rememberHtml(list.children);
    markTurns();
    whileInView(older, () => this.#loadOlder());
    whileInView(newer, () => this.#loadNewer(onCaughtUp));
  }

  // Makes this turn the last one shown, or empties the page if `turnId` is null. With `reload`,
  // the turns are fetched again even if they are already on the page.
  async endAt(turnId, { reload }) {
    const shown = turnElement(turnId);
    if (turnId === null) {
      showOnly([]);
    } else if (shown && shown.dataset.status !== "running" && !reload) {
      while (shown.nextElementSibling) {
        shown.nextElementSibling.remove();
      }
      markTurns();
    } else {
      const loaded = await fetchTurns(`${this.#url}?tip=${turnId}&count=${list.childElementCount}`);
      const refocus = rememberFocus();
      keepingPlace(() => showOnly([...loaded.children].map(updatedTurn)));
      refocus();
    }
  }

  // Shows the branch up to this turn. The later turns are loaded as they come near the view.
  async showVersion(turnId, { hasLaterTurns }) {
    this.isBehind = false;
    if (hasLaterTurns) {
      stopFollowing();
    }
    await this.endAt(turnId, { reload: true });
    this.isBehind = hasLaterTurns;
    turnElement(turnId)?.querySelector(".versions")?.scrollIntoView({ block: "nearest" });
  }

  // Adds a turn at the end, or replaces it if it is already on the page.
  showTurn(html) {
    const fresh = parseHtml(html).firstElementChild;
    rememberHtml([fresh]);
    const old = turnElement(fresh.dataset.turn);
    if (old) {
      carryOverState(old, fresh);
      old.replaceWith(fresh);
    } else {
      list.append(fresh);
    }
    markTurns();
  }

  showProgress(turnId, text) {
    const progress = turnElement(turnId)?.querySelector(".progress");
    if (progress) {
      progress.textContent = text;
    }
  }

  addToReply(event) {
    const turn = turnElement(event.turn_id);
    addToReply(turn.querySelector(".reply"), event);
    // A continuation's first text takes over the block of code that the turn before it left open.
    if (event.html && turn.hasAttribute("data-continues")) {
      markTurns();
    }
  }

  // Ends a turn in place. This is for a turn that the server could not store, and so did not
  // render.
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

  // Loads the turns before the first one shown. Returns whether to look for more.
  async #loadOlder() {
    const tip = list.firstElementChild?.dataset.parent;
    if (!tip) {
      return false;
    }
    const loaded = await fetchTurns(`${this.#url}?tip=${tip}`);
    // The page may have changed during the request, and then these turns do not fit.
    if (list.firstElementChild?.dataset.parent === tip) {
      keepingPlace(() => {
        list.prepend(...loaded.children);
        markTurns();
      });
    }
    return list.firstElementChild?.dataset.parent !== tip;
  }

  // Loads the turns after the last one shown. Returns whether to look for more.
  async #loadNewer(onCaughtUp) {
    const last = this.lastTurnId;
    const loaded = await fetchTurns(`${this.#url}?after=${last}`);
    if (!this.isBehind || last !== this.lastTurnId) {
      return this.isBehind;
    }
    if (loaded.childElementCount === 0) {
      onCaughtUp();
    }
    list.append(...loaded.children);
    markTurns();
    return this.isBehind;
  }
}

// Calls `load` while the `edge` element is in or near the view, until `load` returns false.
function whileInView(edge, load) {
  const options = { root: document.getElementById("scroller"), rootMargin: "600px" };
  let loading = false;
  const observer = new IntersectionObserver(async (entries) => {
    if (loading || !entries.at(-1).isIntersecting) {
      return;
    }
    loading = true;
    let hasMore;
    try {
      hasMore = await load();
    } finally {
      loading = false;
    }
    if (hasMore) {
      // Observing again makes the observer fire again if the edge is still in view.
      observer.unobserve(edge);
      observer.observe(edge);
    }
  }, options);
  observer.observe(edge);
}
