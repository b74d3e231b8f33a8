// The buttons on a turn.

import { checkLength } from "./composer.js";
import { compact } from "./compaction.js";
import { offerComparison, showComparison } from "./compare.js";
import { api } from "./http.js";
import { inspect } from "./inspector.js";
import { confirmDeletion } from "./confirming.js";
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
  form.addEventListener("reset", () => {
    form.remove();
    document.getElementById("message").focus();
  });
  box.addEventListener("keydown", (event) => event.key === "Escape" && box.value === text && form.reset());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await save(box.value);
    clearProblem();
    form.remove();
  });
  element.append(form);
  box.focus();
  return box;
}

async function ask(conversation, turn, question) {
  checkLength(question.content, turn.querySelector(".attachments"));
  await conversation.sendMessage(question);
  goToBottom();
}

function edit(conversation, turn) {
  const { replaces, content } = questionOf(turn);
  const save = (edited) => ask(conversation, turn, { replaces, content: edited });
  submitOnEnter(editIn(turn.querySelector(".question"), content, gettext("Send"), save));
}

function summaryPath(turn) {
  return `/summaries/${turn.querySelector(".summary").dataset.summary}`;
}

function editSummary(conversation, turn, button) {
  const save = (text) => conversation.api("PATCH", summaryPath(turn), { text });
  editIn(turn.querySelector(".summary-body"), button.dataset.source, gettext("Save"), save).classList.add("by-line");
}

// Wraps an action that would replace the summary in use.
function mindingEdits(action) {
  return async (conversation, turn, button) => {
    const edited = document.querySelector(".summary.current[data-edited]");
    const isCovered = edited && Number(turn.dataset.turn) <= Number(edited.closest(".turn").dataset.turn);
    const consequence = gettext("This replaces the summary that you edited, and your changes to it are lost.");
    if (!isCovered || (await confirmDeletion(gettext("Delete your edit of the summary?"), consequence))) {
      await action(conversation, turn, button);
    }
  };
}

async function fork(conversation, turn, button) {
  button.disabled = true;
  const forked = conversation.api("POST", `/turns/${turn.dataset.turn}/fork`);
  location.assign(`/c/${(await forked.finally(() => (button.disabled = false))).id}`);
}

function approve(conversation, turn, button) {
  const call = { turn_id: Number(turn.dataset.turn), position: Number(button.closest(".card").dataset.position) };
  conversation.connection.send({ type: "approve", ...call, allow: button.value === "allow" });
  if (turn.querySelectorAll(".approval").length === 1) {
    document.getElementById("message").focus();
  }
}

async function deleteTurn(conversation, turn) {
  const consequence = turn.querySelector(".versions")
    ? gettext("The message and its reply are erased in every version, with any summary of them.")
    : gettext("The message and its reply are erased, with any summary of them.");
  const notes = turn.querySelector(".memory-change.applied") ? gettext("What it saved stays in Memory.") : "";
  if (await confirmDeletion(gettext("Delete this turn for good?"), `${consequence} ${notes}`)) {
    await conversation.api("DELETE", `/turns/${turn.dataset.turn}?versions=true`);
  }
}

const actions = {
  edit,
  retry: (conversation) => conversation.connection.send({ type: "retry" }),
  continue: (conversation) => conversation.connection.send({ type: "continue" }),
  regenerate: (conversation, turn) => ask(conversation, turn, questionOf(turn)),
  version: (conversation, turn, button) =>
    conversation.api("PUT", "/head", { turn_id: Number(button.dataset.turn) }).then(() => conversation.catchUp()),
  pin: (conversation, turn, button) =>
    conversation.api("PATCH", `/messages/${button.dataset.message}`, { pinned: button.ariaPressed !== "true" }),
  exclude: mindingEdits((conversation, turn) =>
    conversation.api("PATCH", `/turns/${turn.dataset.turn}`, { excluded: !turn.matches(".excluded") }),
  ),
  fork,
  approve,
  compare: (conversation, turn) => offerComparison(turn.dataset.turn),
  comparison: (conversation, turn) => showComparison(conversation, turn.dataset.comparison),
  delete: deleteTurn,
  decide: (conversation, turn, button) =>
    api("POST", `/memory-changes/${button.closest(".card").dataset.change}`, { decision: button.value }),
  inspect: (conversation, turn) => inspect(conversation, turn.dataset.turn),
  compact: (conversation, turn) => compact(conversation, "/compact", { through: Number(turn.dataset.turn) }),
  "edit-summary": editSummary,
  "redo-summary": mindingEdits((conversation, turn) => compact(conversation, `${summaryPath(turn)}/redo`)),
  "undo-summary": mindingEdits((conversation, turn) => conversation.api("DELETE", summaryPath(turn))),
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
