// The buttons on a turn.

import { checkLength } from "./composer.js";
import { clearProblem } from "./problems.js";
import { goToBottom } from "./scrolling.js";
import { followDirection, submitOnEnter } from "./typing.js";

function questionOf(turn) {
  const question = turn.querySelector(".question");
  const content = question.querySelector("[data-source]").dataset.source;
  return { replaces: Number(question.dataset.message), content };
}

function edit(conversation, turn) {
  const { replaces, content } = questionOf(turn);
  const form = document.getElementById("editor").content.firstElementChild.cloneNode(true);
  const box = form.querySelector("textarea");
  box.value = content;
  submitOnEnter(box);
  followDirection(box);
  form.addEventListener("reset", () => form.remove());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    checkLength(box.value);
    await conversation.connection.sendMessage({ replaces, content: box.value });
    goToBottom();
  });
  turn.querySelector(".question").append(form);
  box.focus();
}

const actions = {
  edit,
  retry: (conversation) => conversation.connection.send({ type: "retry" }),
  continue: (conversation) => conversation.connection.send({ type: "continue" }),
  regenerate: (conversation, turn) => conversation.connection.sendMessage(questionOf(turn)).then(goToBottom),
  version: (conversation, turn, button) => conversation.api("PUT", "/head", { turn_id: Number(button.dataset.turn) }),
};

export function enableTurnActions(conversation) {
  document.getElementById("transcript").addEventListener("click", async (event) => {
    const button = event.target.closest("button[data-action]");
    const action = actions[button?.dataset.action];
    if (action) {
      clearProblem();
      await action(conversation, button.closest(".turn"), button);
    }
  });
}
