// The menu at the top: star, archive and export.

import { refreshSidebar } from "./sidebar.js";

const menu = document.getElementById("conversation-menu");
const toggles = menu.querySelectorAll("[data-toggle]");

export function showMarks(stored) {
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
      showMarks(await conversation.api("PATCH", "", { [button.dataset.toggle]: button.ariaPressed !== "true" }));
      await refreshSidebar();
    });
  }
  // A new message takes it out of the archive.
  conversation.addEventListener("activity", () => {
    menu.querySelector("[data-toggle=archived]").ariaPressed = "false";
  });
}
