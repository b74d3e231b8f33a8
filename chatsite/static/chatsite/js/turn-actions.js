// The buttons on a turn.

import { checkLength } from "./composer.js";
import { compact } from "./compaction.js";
import { api } from "./http.js";
import { inspect } from "./inspector.js";
import { confirmDeletion } from "./menus.js";
import { clearProblem } from "./problems.js";
import { goToBottom } from "./scrolling.js";
import { followDirection, submitOnEnter } from "./typing.js";

function questionOf(turn) {
  const question = turn.querySelector(".question");
  const content = question.querySelector("[data-source]").dataset.source;
  return { replaces: Number(question.dataset.message), content };
}

// Swaps the element's contents for a text box until `save` has succeeded or the user cancels.
function editIn(element, text, label, save) {
  const form = document.getElementById("editor").content.firstElementChild.cloneNode(true);
  const box = form.querySelector("textarea");
  box.value = text;
  form.querySelector(".primary").textContent = label;
  followDirection(box);
  form.addEventListener("reset", () => form.remove());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await save(box.value);
    form.remove();
  });
  element.append(form);
  box.focus();
  return box;
}

async function ask(conversation, question) {
  checkLength(question.content);
  await conversation.sendMessage(question);
  goToBottom();
}

function edit(conversation, turn) {
  const { replaces, content } = questionOf(turn);
  const save = (edited) => ask(conversation, { replaces, content: edited });
  submitOnEnter(editIn(turn.querySelector(".question"), content, gettext("Send"), save));
}

function summaryPath(turn) {
  return `/summaries/${turn.querySelector(".summary").dataset.summary}`;
}

function editSummary(conversation, turn, button) {
  const save = (text) => conversation.api("PATCH", summaryPath(turn), { text });
  editIn(turn.querySelector(".summary-body"), button.dataset.source, gettext("Save"), save);
}

async function deleteTurn(conversation, turn) {
  const consequence = turn.querySelector(".versions")
    ? gettext("The message and its reply are erased in every version, with any summary of them.")
    : gettext("The message and its reply are erased, with any summary of them.");
  if (await confirmDeletion(gettext("Delete this turn for good?"), consequence)) {
    await conversation.api("DELETE", `/turns/${turn.dataset.turn}?versions=true`);
  }
}

const actions = {
  edit,
  retry: (conversation) => conversation.connection.send({ type: "retry" }),
  continue: (conversation) => conversation.connection.send({ type: "continue" }),
  regenerate: (conversation, turn) => ask(conversation, questionOf(turn)),
  version: (conversation, turn, button) =>
    conversation.api("PUT", "/head", { turn_id: Number(button.dataset.turn) }).then(() => conversation.catchUp()),
  pin: (conversation, turn, button) =>
    conversation.api("PATCH", `/messages/${button.dataset.message}`, { pinned: button.ariaPressed !== "true" }),
  exclude: (conversation, turn) =>
    conversation.api("PATCH", `/turns/${turn.dataset.turn}`, { excluded: !turn.matches(".excluded") }),
  delete: deleteTurn,
  decide: (conversation, turn, button) =>
    api("POST", `/memory-changes/${button.closest(".card").dataset.change}`, { decision: button.value }),
  inspect: (conversation, turn) => inspect(conversation, turn.dataset.turn),
  compact: (conversation, turn) => compact(conversation, "/compact", { through: Number(turn.dataset.turn) }),
  "edit-summary": editSummary,
  "redo-summary": (conversation, turn) => compact(conversation, `${summaryPath(turn)}/redo`),
  "undo-summary": (conversation, turn) => conversation.api("DELETE", summaryPath(turn)),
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
