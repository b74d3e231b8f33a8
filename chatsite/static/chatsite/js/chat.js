// The chat page: joins its parts. A new conversation is made only when its first message is sent.

import { showCompactions } from "./compaction.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import "./copy.js";
import { api } from "./http.js";
import { enableMeter } from "./inspector.js";
import { chosenOptions, onOptionChange, showOptions } from "./options.js";
import { goToBottom } from "./scrolling.js";
import { showTarget } from "./search.js";
import { refreshSidebar } from "./sidebar.js";
import { enableTurnActions } from "./turn-actions.js";

const page = document.getElementById("chat").dataset;
let conversation;
// A message waits for this, so that it goes to the model that was just picked.
let savingOptions = Promise.resolve();

const composer = new Composer(`${page.user}:${page.conversation}`, {
  send,
  stop: async () => conversation.api("POST", "/stop"),
});

function open(id) {
  conversation = new Conversation(id);
  conversation.addEventListener("running", ({ detail }) => {
    composer.running = detail;
  });
  conversation.addEventListener("activity", refreshSidebar);
  conversation.addEventListener("title", ({ detail }) => showTitle(detail));
  conversation.addEventListener("changed", reloadOptions);
  enableTurnActions(conversation);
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
  }
}

async function send(content) {
  if (!conversation) {
    const { id } = await api("POST", "/conversations", chosenOptions());
    history.replaceState(null, "", `/c/${id}`);
    composer.renameDraft(`${page.user}:${id}`);
    open(id);
  }
  await savingOptions;
  await conversation.sendMessage({ content });
  goToBottom();
}

onOptionChange(saveOptions);
if (page.conversation) {
  open(page.conversation);
}
if (page.targetTurn) {
  showTarget(conversation, page.targetTurn, page.targetPosition);
}
