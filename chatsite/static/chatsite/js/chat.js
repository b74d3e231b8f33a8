// The entry point of the chat page, which connects its modules to each other. A new conversation is
// created only when its first message is sent.

import "./shell.js";
import { noteTurn } from "./background.js";
import "./command-menu.js";
import { compact, showCompactions } from "./compaction.js";
import { enableComparing } from "./compare.js";
import { Composer } from "./composer.js";
import { enableConversationMenu, showMenuToggles } from "./conversation-menu.js";
import { Conversation } from "./conversation.js";
import "./copy.js";
import { refreshDailyLimit } from "./daily-limit.js";
import { saveDraft, moveDraftTo, readDraft } from "./drafts.js";
import { onDrop } from "./file-drop.js";
import "./file-text.js";
import "./footnotes.js";
import { api } from "./http.js";
import { importFile, looksLikeExport } from "./imports.js";
import { enableInspectorControls } from "./inspector.js";
import { showTarget } from "./jump-to-message.js";
import { mayMakePrivate, refreshMemoryNews } from "./learned-notes.js";
import "./link-offer.js";
import { Meter } from "./meter.js";
import "./offer.js";
import { chosenOptions, onOptionChange, showOptions } from "./options.js";
import "./outline.js";
import { Queue } from "./queue.js";
import { enableRemedies } from "./remedies.js";
import { goToBottom } from "./scrolling.js";
import { enableSharing } from "./sharing.js";
import { refreshSidebar } from "./sidebar.js";
import { setPageTitle } from "./tab-title.js";
import { attach, tray } from "./attachment-tray.js";
import { enableTurnActions } from "./turn-actions.js";

// Right-to-left keyboards may put an invisible direction mark around the command.
const COMPACT_COMMAND = /^[\s\u200e\u200f]*\/compact[\s\u200e\u200f]*$/i;

const page = document.getElementById("chat").dataset;
// On a new chat, this is undefined until the first message is sent.
let conversation;
let isRunning = false;
let isComparing = false;
// Sending waits for this promise, so that a message goes to the model that was just picked.
let savingOptions = Promise.resolve();

const composer = new Composer({
  send: submit,
  stop: async () => conversation.api("POST", "/stop"),
});
const queue = new Queue({ send, takeBack: (message) => composer.takeBack(message) });
const meter = new Meter();

function openConversation(id) {
  conversation = new Conversation(id);
  conversation.addEventListener("running", ({ detail }) => {
    isRunning = detail;
    composer.running = isRunning;
    if (isRunning) {
      noteTurn("running");
    }
  });
  conversation.addEventListener("ended", ({ detail }) => queue.turnEnded(detail));
  conversation.addEventListener("comparing", ({ detail }) => {
    isComparing = Boolean(detail);
  });
  conversation.addEventListener("ended", ({ detail }) => noteTurn(detail.status));
  conversation.addEventListener("ended", refreshDailyLimit);
  // A title costs tokens too, and may come after the reply has ended.
  conversation.addEventListener("title", refreshDailyLimit);
  // A new message takes a conversation out of the archive.
  conversation.addEventListener("activity", () => refreshSidebar({ archived: false }));
  conversation.addEventListener("title", ({ detail }) => showTitle(detail));
  conversation.addEventListener("changed", reloadOptions);
  conversation.addEventListener("changed", refreshMemoryNews);
  enableTurnActions(conversation);
  enableConversationMenu(conversation);
  enableComparing(conversation);
  enableSharing(conversation);
  enableInspectorControls(conversation);
  meter.follow(conversation);
  showCompactions(conversation);
  document.getElementById("to-latest").addEventListener("click", () => conversation.catchUp());
}

async function showTitle(title) {
  if (setPageTitle(title ? `${title} · Chatsite` : "Chatsite")) {
    const heading = document.getElementById("title");
    heading.classList.toggle("visually-hidden", !title);
    heading.textContent = title || "Chatsite";
    await refreshSidebar();
    // The server has put the sidebar's copy of the title in order, for mixed scripts.
    const link = document.querySelector("#conversations .entry > [aria-current]");
    if (title && link?.textContent === title) {
      heading.dir = link.dir;
      heading.replaceChildren(...link.cloneNode(true).childNodes);
    }
  }
}

async function reloadOptions() {
  const saving = savingOptions;
  await saving;
  const stored = await conversation.api("GET", "");
  // The project decides the page's models and its sidebar, so after a move it is drawn again.
  if ((stored.project ?? "") !== page.project) {
    location.reload();
  }
  // If the user changed an option during the request, this response is already out of date.
  if (saving === savingOptions) {
    showOptions(stored);
    showMenuToggles(stored);
  }
}

async function storeOptions(fields) {
  if (fields.private && !(await mayMakePrivate(conversation.id))) {
    showOptions(await conversation.api("GET", ""));
  } else {
    await conversation.api("PATCH", "", fields);
  }
}

// Saves changed options on the server, in order. A new chat keeps them with its draft instead.
async function saveOptions(fields) {
  if (conversation) {
    const saving = savingOptions.then(() => storeOptions(fields));
    savingOptions = Promise.allSettled([saving]);
    await saving.catch(async (error) => {
      await reloadOptions();
      throw error;
    });
  } else {
    saveDraft("options", [chosenOptions()]);
    await meter.read();
  }
}

// Restores a new chat's options with its draft, so that a private draft is still private after a
// reload.
function restoreDraftOptions() {
  const [options] = readDraft("options", []);
  if (options && (document.getElementById("message").value || !tray.isEmpty)) {
    showOptions(options);
    tray.refresh();
  } else {
    saveDraft("options", []);
  }
}

// Carries out what was typed into the message box: a command, or a message to send or queue.
// Resolves to false if the user withdrew the message before it could be sent.
async function submit(message) {
  if (COMPACT_COMMAND.test(message.content) && message.files.length === 0) {
    if (!conversation) {
      throw new Error(gettext("There is nothing to compact yet."));
    }
    // The box is free again at once. A failure is shown as any unhandled rejection is.
    compact(conversation, "/compact");
  } else if (isRunning) {
    queue.add(message, { waitsForComparison: isComparing });
  } else {
    return send(message);
  }
  return true;
}

// The draft may have grown since the button was drawn, so the budget is worked out again.
async function sendWithAll() {
  const reading = await meter.read();
  if (!reading) {
    throw new Error(gettext("The size of this message could not be worked out. Try again."));
  }
  const budget = Math.max(0, ...reading.shortfalls.map((shortfall) => shortfall.budget ?? 0));
  await composer.submit(budget || null);
}

async function send({ content, files, budget, requestId, isWanted }) {
  if (!conversation) {
    const { id } = await api("POST", "/conversations", chosenOptions());
    history.replaceState(null, "", `/c/${id}`);
    saveDraft("options", []);
    moveDraftTo(id);
    openConversation(id);
  }
  await savingOptions;
  const attachments = files.map((file) => file.id);
  const fields = { content, attachments, context_tokens: budget };
  const isSent = await conversation.sendMessage(fields, { requestId, isWanted });
  goToBottom();
  return isSent;
}

// Imports the files that look like exports, and attaches the others to the next message.
async function handleDroppedFiles(files) {
  const isExport = await Promise.all(files.map(looksLikeExport));
  const exportFiles = files.filter((file, index) => isExport[index]);
  const otherFiles = files.filter((file, index) => !isExport[index]);
  attach(otherFiles);
  if (exportFiles.length > 0) {
    document.getElementById("importing").showModal();
    await Promise.all(exportFiles.map(importFile));
    await refreshSidebar();
  }
}

onOptionChange(saveOptions);
refreshDailyLimit();
enableRemedies(() => conversation, sendWithAll);
onDrop(handleDroppedFiles, (isOver) => {
  document.getElementById("drop-here").hidden = !isOver;
});
if (page.conversation) {
  openConversation(page.conversation);
} else {
  restoreDraftOptions();
}
if (page.targetTurn) {
  showTarget(conversation, page.targetTurn, page.targetPosition);
}
