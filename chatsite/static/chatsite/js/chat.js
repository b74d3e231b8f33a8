// The chat page: joins its parts. A new conversation is made only when its first message is sent.

import "./menus.js";
import "./theme.js";
import { showCompactions } from "./compaction.js";
import { enableComparing } from "./compare.js";
import { Composer } from "./composer.js";
import { enableConversationMenu, showMarks } from "./conversation-menu.js";
import { Conversation } from "./conversation.js";
import "./copy.js";
import { keepDraft, moveDraftsTo, readDraft } from "./drafts.js";
import { onDrop } from "./dropping.js";
import { api } from "./http.js";
import { importFile, looksLikeExport } from "./imports.js";
import { enableMeter } from "./inspector.js";
import { showTarget } from "./jump.js";
import { chosenOptions, onOptionChange, showOptions } from "./options.js";
import { Queue } from "./queue.js";
import { goToBottom } from "./scrolling.js";
import "./search.js";
import "./shortcuts.js";
import { refreshSidebar } from "./sidebar.js";
import { attach, tray } from "./tray.js";
import { enableTurnActions } from "./turn-actions.js";

const page = document.getElementById("chat").dataset;
let conversation;
let isRunning = false;
// A message waits for this, so that it goes to the model that was just picked.
let savingOptions = Promise.resolve();

const composer = new Composer({
  send: (message) => (isRunning ? queue.add(message) : send(message)),
  stop: async () => conversation.api("POST", "/stop"),
});
const queue = new Queue({ send, takeBack: (message) => composer.takeBack(message) });

function open(id) {
  conversation = new Conversation(id);
  conversation.addEventListener("running", ({ detail }) => {
    composer.running = isRunning = detail;
  });
  conversation.addEventListener("ended", ({ detail }) => queue.turnEnded(detail));
  conversation.addEventListener("activity", refreshSidebar);
  conversation.addEventListener("title", ({ detail }) => showTitle(detail));
  conversation.addEventListener("changed", reloadOptions);
  enableTurnActions(conversation);
  enableConversationMenu(conversation);
  enableComparing(conversation);
  enableMeter(conversation);
  showCompactions(conversation);
  document.getElementById("to-latest").addEventListener("click", () => conversation.catchUp());
}

async function showTitle(title) {
  const full = title ? `${title} · Chatsite` : "Chatsite";
  if (document.title !== full) {
    document.title = full;
    await refreshSidebar();
  }
}

async function reloadOptions() {
  const saving = savingOptions;
  await saving;
  const stored = await conversation.api("GET", "");
  // A choice made meanwhile is newer than this answer.
  if (saving === savingOptions) {
    showOptions(stored);
    showMarks(stored);
  }
}

async function saveOptions(fields) {
  if (conversation) {
    const saving = savingOptions.then(() => conversation.api("PATCH", "", fields));
    savingOptions = Promise.allSettled([saving]);
    await saving.catch(async (error) => {
      await reloadOptions();
      throw error;
    });
  } else {
    keepDraft("options", [chosenOptions()]);
  }
}

// A draft that was to be private must not come back as an ordinary one.
function restoreDraftOptions() {
  const [options] = readDraft("options", []);
  if (options && (document.getElementById("message").value || !tray.isEmpty)) {
    showOptions(options);
    tray.refresh();
  } else {
    keepDraft("options", []);
  }
}

async function send({ content, files, requestId }) {
  if (!conversation) {
    const { id } = await api("POST", "/conversations", chosenOptions());
    history.replaceState(null, "", `/c/${id}`);
    keepDraft("options", []);
    moveDraftsTo(id);
    open(id);
  }
  await savingOptions;
  await conversation.sendMessage({ content, attachments: files.map((file) => file.id) }, requestId);
  goToBottom();
}

async function takeDropped(files) {
  const areExports = await Promise.all(files.map(looksLikeExport));
  attach(files.filter((file, at) => !areExports[at]));
  if (areExports.includes(true)) {
    const dialog = document.getElementById("importing");
    dialog.showModal();
    await Promise.all(files.filter((file, at) => areExports[at]).map(importFile));
    await refreshSidebar();
  }
}

onOptionChange(saveOptions);
onDrop(takeDropped, (isOver) => (document.getElementById("drop-here").hidden = !isOver));
if (page.conversation) {
  open(page.conversation);
} else {
  restoreDraftOptions();
}
if (page.targetTurn) {
  showTarget(conversation, page.targetTurn, page.targetPosition);
}
