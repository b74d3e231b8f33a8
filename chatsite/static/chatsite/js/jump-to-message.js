// Scrolls to the message that a link names, and highlights the word that a search found in it.

import { goTo, goToRange } from "./scrolling.js";

// When a jump switches branch, sessionStorage keeps the last turn of the old branch under this key.
const PREVIOUS_HEAD_KEY = "chatsite:left-branch";

// Returns the range of the word's first occurrence in the message element, or null.
function rangeOf(word, message) {
  if (!word) {
    return null;
  }
  const textNodes = document.createTreeWalker(message, NodeFilter.SHOW_TEXT);
  while (textNodes.nextNode()) {
    const offset = textNodes.currentNode.data.indexOf(word);
    if (offset >= 0) {
      const range = new Range();
      range.setStart(textNodes.currentNode, offset);
      range.setEnd(textNodes.currentNode, offset + word.length);
      return range;
    }
  }
  return null;
}

// If the jump switched branch, shows a notice with a button that switches back.
function offerWayBack(conversation) {
  const turnId = Number(sessionStorage.getItem(PREVIOUS_HEAD_KEY));
  const notice = document.getElementById("other-branch");
  sessionStorage.removeItem(PREVIOUS_HEAD_KEY);
  notice.hidden = !turnId;
  conversation.addEventListener("activity", () => {
    notice.hidden = true;
  });
  notice.querySelector("button").addEventListener("click", async () => {
    await conversation.api("PUT", "/head", { turn_id: turnId });
    location.reload();
  });
}

export async function showTarget(conversation, turnId, position) {
  const turn = document.getElementById(`turn-${turnId}`);
  if (!turn) {
    // The turn is on another branch, so make that branch the current one and reload.
    const previousHeadId = document.getElementById("transcript").lastElementChild.dataset.turn;
    await conversation.api("PUT", "/head", { turn_id: Number(turnId) });
    sessionStorage.setItem(PREVIOUS_HEAD_KEY, previousHeadId);
    location.reload();
    return;
  }
  // Position 0 is the user's message, and later positions are parts of the reply.
  const selector = position === "0" ? ".bubble" : `[data-position="${position}"]`;
  // A receipt's link to a summary names the turn under which that summary is shown.
  const summary = location.hash === "#summary" ? turn.querySelector(".summary") : null;
  summary?.setAttribute("open", "");
  const message = summary ?? turn.querySelector(selector) ?? turn;
  const word = new URLSearchParams(location.hash.slice(1)).get("find");
  const match = rangeOf(word, message);
  message.classList.add("found");
  if (match) {
    goToRange(match);
    CSS.highlights?.set("match", new Highlight(match));
  } else {
    goTo(message);
  }
  history.replaceState(null, "", location.pathname);
  offerWayBack(conversation);
}
