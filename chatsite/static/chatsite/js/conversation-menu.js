// The conversation's menu at the top of the page, which stars, archives, moves, compacts and
// exports it.

import { compact } from "./compaction.js";
import { offerMove } from "./move-dialog.js";
import { refreshSidebar } from "./sidebar.js";

const menu = document.getElementById("conversation-menu");
const toggles = menu.querySelectorAll("[data-toggle]");

// Shows whether the conversation, as the API returned it, is starred and archived.
export function showMenuToggles(stored) {
  for (const button of toggles) {
    button.ariaPressed = String(stored[button.dataset.toggle]);
  }
}

export function enableConversationMenu(conversation) {
  menu.hidden = false;
  for (const link of menu.querySelectorAll("[data-format]")) {
    link.href = `/api/conversations/${conversation.id}/export?format=${link.dataset.format}`;
  }
  for (const button of toggles) {
    button.addEventListener("click", async () => {
      const change = { [button.dataset.toggle]: button.ariaPressed !== "true" };
      showMenuToggles(await conversation.api("PATCH", "", change));
      await refreshSidebar();
    });
  }
  document.getElementById("open-move").addEventListener("click", async () => {
    const fields = await offerMove([conversation.id]);
    if (fields) {
      // The server then tells every tab of the change, this one too.
      await conversation.api("PATCH", "", fields);
    }
  });
  menu.querySelector("[data-compact]").addEventListener("click", async () => {
    await compact(conversation, "/compact");
  });
  // The server takes a conversation out of the archive when it gets a new message.
  conversation.addEventListener("activity", () => {
    menu.querySelector("[data-toggle=archived]").ariaPressed = "false";
  });
}
