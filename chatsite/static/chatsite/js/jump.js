// Goes to the message that a link names, and to the word in it that a search found.

import { goTo } from "./scrolling.js";

const CAME_FROM = "chatsite:left-branch";

function rangeOf(word, message) {
  const texts = document.createTreeWalker(message, NodeFilter.SHOW_TEXT);
  while (word && texts.nextNode()) {
    const at = texts.currentNode.data.indexOf(word);
    if (at >= 0) {
      const range = new Range();
      range.setStart(texts.currentNode, at);
      range.setEnd(texts.currentNode, at + word.length);
      return range;
    }
  }
  return null;
}

function offerWayBack(conversation) {
  const turnId = Number(sessionStorage.getItem(CAME_FROM));
  const notice = document.getElementById("other-branch");
  sessionStorage.removeItem(CAME_FROM);
  notice.hidden = !turnId;
  conversation.addEventListener("activity", () => (notice.hidden = true));
  notice.querySelector("button").addEventListener("click", async () => {
    await conversation.api("PUT", "/head", { turn_id: turnId });
    location.reload();
  });
}

export async function showTarget(conversation, turnId, position) {
  const turn = document.getElementById(`turn-${turnId}`);
  if (!turn) {
    // It is on another branch.
    const left = document.getElementById("transcript").lastElementChild.dataset.turn;
    await conversation.api("PUT", "/head", { turn_id: Number(turnId) });
    sessionStorage.setItem(CAME_FROM, left);
    location.reload();
    return;
  }
  const message = turn.querySelector(position === "0" ? ".bubble" : `[data-position="${position}"]`) ?? turn;
  const match = rangeOf(new URLSearchParams(location.hash.slice(1)).get("find"), message);
  goTo(match?.startContainer.parentElement ?? message);
  message.classList.add("found");
  if (match) {
    CSS.highlights?.set("match", new Highlight(match));
  }
  history.replaceState(null, "", location.pathname);
  offerWayBack(conversation);
}
