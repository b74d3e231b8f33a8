// The dialog that lists a long conversation's questions, and jumps to the one that is picked.

import { fetchHtml } from "./http.js";
import { goTo } from "./scrolling.js";

const FEWEST_TURNS = 5;

const button = document.getElementById("open-outline");
const dialog = document.getElementById("outline");
const transcript = document.getElementById("transcript");

transcript.addEventListener("drawn", () => {
  button.hidden = transcript.childElementCount < FEWEST_TURNS;
});

button.addEventListener("click", async () => {
  const conversationId = document.getElementById("chat").dataset.conversation;
  dialog.querySelector(".contents").replaceChildren(await fetchHtml(`/c/${conversationId}/outline`));
  dialog.showModal();
  const top = document.getElementById("scroller").getBoundingClientRect().top;
  const inView = [...transcript.children].find((turn) => turn.getBoundingClientRect().bottom > top);
  dialog.querySelector(`[data-turn="${inView?.dataset.turn}"]`)?.focus();
});

// The link itself opens the page at a turn that is not loaded.
dialog.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const question = document.querySelector(`#turn-${link?.dataset.turn} > .question`);
  if (question) {
    event.preventDefault();
    dialog.close();
    goTo(question);
  }
});
