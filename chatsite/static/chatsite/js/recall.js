// The user's choices about recall: the offer on an empty chat, and the button in a receipt.

import { api } from "./http.js";

const offer = document.getElementById("recall-offer");

offer?.addEventListener("submit", async (event) => {
  event.preventDefault();
  // A new user has a tick box, and anyone else has two buttons.
  const box = offer.elements.recall_everywhere;
  const agrees = box ? box.checked : event.submitter.value === "on";
  await api("PATCH", "/settings", { recall_everywhere: agrees });
  offer.remove();
  document.getElementById("message").focus();
});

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
