// The button in a receipt that keeps a message out of recall.

import { api } from "./http.js";

// Keeps a recalled message out of recall, or lets it back in.
export async function toggleRecall(conversation, turn, button) {
  const choice = button.closest(".recall-choice");
  const messageId = choice.dataset.sourceMessage;
  const blocks = !choice.classList.contains("blocked");
  await api(blocks ? "PUT" : "DELETE", `/recall-blocks/${messageId}`);
  // Other receipts may list the same message.
  for (const other of document.querySelectorAll(`[data-source-message="${messageId}"]`)) {
    other.classList.toggle("blocked", blocks);
  }
}
