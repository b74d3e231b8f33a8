// Handles the buttons on a turn, such as edit, regenerate, pin, fork and delete.

import { Tray } from "./attachment-tray.js";
import { checkLength } from "./composer.js";
import { compact } from "./compaction.js";
import { offerComparison, showComparison } from "./compare.js";
import { openEditor, unsentEdits } from "./editor.js";
import { api } from "./http.js";
import { inspect } from "./inspector.js";
import { confirmDeletion } from "./confirm-dialog.js";
import { decideOnNote } from "./learned-notes.js";
import { clearProblem } from "./problems.js";
import { toggleRecall } from "./recall.js";
import { goToBottom } from "./scrolling.js";
import { focusMessageBox, submitOnEnter } from "./text-input.js";
import { deleteTurn, mayEdit, toggleExcluded, togglePinned } from "./turn-controls.js";

// Returns the fields of a message that would replace the turn's question with the same text.
function questionOf(turn) {
  const question = turn.querySelector(".question");
  const content = question.querySelector("[data-source]").dataset.source;
  return { replaces: Number(question.dataset.message), content };
}

// Returns the files of the turn's question, in the form that a tray holds them.
function filesOf(turn) {
  return [...turn.querySelectorAll(".question [data-file]")].map(({ dataset }) => ({
    id: Number(dataset.file),
    name: dataset.name,
    kind: dataset.kind,
    text_tokens: Number(dataset.textTokens),
    isSent: true,
  }));
}

async function ask(conversation, turn, question, options) {
  checkLength(question.content, (question.attachments ?? filesOf(turn)).length > 0);
  const isSent = await conversation.sendMessage(question, options);
  if (isSent) {
    goToBottom();
    focusMessageBox();
  }
  return isSent;
}

function edit(conversation, turn) {
  const { replaces, content } = questionOf(turn);
  const sentFiles = filesOf(turn);
  const keepsFiles = () => sentFiles.some((file) => tray.holds(file));
  const hasOtherFiles = () => !tray.holdsOnly(sentFiles);
  const save = async (edited) => {
    const files = await tray.ready();
    // The user may cancel or go on typing while a file uploads, or while the network is down.
    const isWanted = () => box.isConnected && box.value === edited;
    // Null keeps the files, and lets the server refuse to send those of an excluded turn.
    const attachments = hasOtherFiles() ? files.map((file) => file.id) : null;
    const question = { replaces, content: edited, attachments };
    return isWanted() && ask(conversation, turn, question, { isWanted });
  };
  const selector = `.question[data-message="${replaces}"]`;
  const box = openEditor(selector, content, gettext("Send"), save, {
    maySave: () => mayEdit(turn, keepsFiles()),
    hasOtherChanges: hasOtherFiles,
  });
  submitOnEnter(box);
  box.form.querySelector(".attach").hidden = false;
  const tray = new Tray(box.form);
  tray.restore(sentFiles);
  box.form.addEventListener("reset", () => tray.discardAll());
}

function summaryPath(turn) {
  return `/summaries/${turn.querySelector(".summary").dataset.summary}`;
}

function editSummary(conversation, turn, button) {
  const save = (text) => conversation.api("PATCH", summaryPath(turn), { text });
  const summary = turn.querySelector(".summary");
  const selector = `.summary[data-summary="${summary.dataset.summary}"] .summary-body`;
  summary.open = true;
  const box = openEditor(selector, button.dataset.source, gettext("Save"), save);
  box.classList.add("by-line");
}

// Wraps an action that can replace the current summary, so that it asks first if the user has
// edited that summary and the summary covers this turn.
function confirmIfSummaryEdited(action) {
  return async (conversation, turn, button) => {
    const edited = document.querySelector(".summary.current[data-edited]");
    const losesEdit =
      edited !== null && Number(turn.dataset.turn) <= Number(edited.closest(".turn").dataset.turn);
    const consequence = gettext(
      "This replaces the summary that you edited, and your changes to it are lost.",
    );
    if (
      !losesEdit ||
      (await confirmDeletion(gettext("Delete your edit of the summary?"), consequence))
    ) {
      await action(conversation, turn, button);
    }
  };
}

async function fork(conversation, turn, button) {
  button.disabled = true;
  try {
    const forked = await conversation.api("POST", `/turns/${turn.dataset.turn}/fork`);
    location.assign(`/c/${forked.id}`);
  } finally {
    button.disabled = false;
  }
}

function approve(conversation, turn, button) {
  const call = {
    turn_id: Number(turn.dataset.turn),
    position: Number(button.closest(".card").dataset.position),
  };
  conversation.connection.send({ type: "approve", ...call, allow: button.value === "allow" });
  if (turn.querySelectorAll(".approval").length === 1) {
    document.getElementById("message").focus();
  }
}

// Opens again each unsent edit whose message is on the page, after a reload or a change of version.
function reopenEdits(conversation) {
  for (const { selector } of unsentEdits()) {
    const edited = document.querySelector(selector);
    const button = edited?.closest(".question, .summary").querySelector("[data-action^=edit]");
    if (button && !edited.querySelector(".editor")) {
      actions[button.dataset.action](conversation, edited.closest(".turn"), button);
    }
  }
}

function sendCommand(conversation, type) {
  conversation.connection.send({ type });
  focusMessageBox();
}

function decideMemoryChange(conversation, turn, button) {
  const changeId = button.closest(".card").dataset.change;
  return api("POST", `/memory-changes/${changeId}`, { decision: button.value });
}

// The handler for each `data-action`. It is called with the conversation, the turn's element and
// the button.
const actions = {
  edit,
  retry: (conversation) => sendCommand(conversation, "retry"),
  continue: (conversation) => sendCommand(conversation, "continue"),
  regenerate: (conversation, turn) => ask(conversation, turn, questionOf(turn)),
  version: (conversation, turn, button) => conversation.showVersion(Number(button.dataset.turn)),
  pin: togglePinned,
  exclude: toggleExcluded,
  fork,
  approve,
  compare: (conversation, turn) => offerComparison(turn.dataset.turn),
  comparison: (conversation, turn) => showComparison(conversation, turn.dataset.comparison),
  delete: deleteTurn,
  decide: decideMemoryChange,
  "decide-on-note": decideOnNote,
  "toggle-recall": toggleRecall,
  inspect: (conversation, turn) => inspect(conversation, turn.dataset.turn),
  compact: (conversation, turn) =>
    compact(conversation, "/compact", { through: Number(turn.dataset.turn) }),
  "edit-summary": editSummary,
  "redo-summary": confirmIfSummaryEdited((conversation, turn) =>
    compact(conversation, `${summaryPath(turn)}/redo`),
  ),
  "undo-summary": confirmIfSummaryEdited((conversation, turn) =>
    conversation.api("DELETE", summaryPath(turn)),
  ),
};

// The second click of a double click would repeat or undo these, or be refused with an error.
const IGNORE_SECOND_CLICK = [
  "retry",
  "continue",
  "regenerate",
  "fork",
  "approve",
  "decide-on-note",
  "toggle-recall",
  "redo-summary",
  "undo-summary",
];

export function enableTurnActions(conversation) {
  const transcript = document.getElementById("transcript");
  reopenEdits(conversation);
  transcript.addEventListener("drawn", () => reopenEdits(conversation));
  transcript.addEventListener("click", async (event) => {
    const button = event.target.closest("button[data-action]");
    const action = actions[button?.dataset.action];
    const isRepeat = event.detail > 1 && IGNORE_SECOND_CLICK.includes(button?.dataset.action);
    if (action && !isRepeat) {
      clearProblem();
      await action(conversation, button.closest(".turn"), button);
    }
  });
}
