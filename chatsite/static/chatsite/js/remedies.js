// Handles the buttons beside a shortfall, under a reply or above the message box.

import { compact } from "./compaction.js";
import { confirmAction } from "./confirm-dialog.js";
import { clearProblem } from "./problems.js";
import { goToBottom } from "./scrolling.js";

// Asks a turn's question again as a new version, with the button's budget if it has one.
async function askAgain(conversation, button) {
  const budget = { context_tokens: Number(button.dataset.budget) || null };
  const question = button.closest(".turn").querySelector(".question");
  if (question) {
    const content = question.querySelector("[data-source]").dataset.source;
    const replaces = Number(question.dataset.message);
    await conversation.sendMessage({ replaces, content, ...budget });
  } else {
    conversation.connection.send({ type: "retry", ...budget });
  }
  goToBottom();
}

// A reply keeps its shortfall after the history has been summarised. From then on, the remedy is to
// ask again.
async function summarise(conversation, button) {
  const estimate = await conversation.api("GET", "/compact/estimate");
  const isSummarised = !estimate.is_long && document.querySelector(".summary.current");
  if (!isSummarised || !button.closest(".turn")) {
    await compact(conversation, "/compact");
    return;
  }
  const reason = gettext("The history has been summarised since this reply was written.");
  if (await confirmAction(gettext("Ask again with the summary?"), reason, gettext("Ask again"))) {
    await askAgain(conversation, button);
  }
}

// `currentConversation` returns the open conversation, which a new chat does not have yet.
export function enableRemedies(currentConversation, sendWithAll) {
  const remedies = {
    "ask-again": askAgain,
    retry: askAgain,
    "send-all": sendWithAll,
    summarise,
    attach: () => document.getElementById("attach").click(),
    "pick-model": () => document.querySelector("#picker > summary").click(),
  };
  document.querySelector("main").addEventListener("click", async (event) => {
    const button = event.target.closest("button[data-remedy]");
    if (!button) {
      return;
    }
    // If this click reached the document, it would close the picker that it has just opened.
    event.stopPropagation();
    if (event.detail > 1 || button.ariaDisabled) {
      return;
    }
    clearProblem();
    button.ariaDisabled = "true";
    try {
      await remedies[button.dataset.remedy](currentConversation(), button);
    } finally {
      button.ariaDisabled = null;
    }
  });
}
