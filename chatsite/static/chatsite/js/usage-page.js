// Deletes the files that the Usage page lists as attached and not sent.

import { api } from "./http.js";

for (const button of document.querySelectorAll("[data-delete-file]")) {
  button.addEventListener("click", async () => {
    button.disabled = true;
    try {
      await api("DELETE", `/attachments/${button.dataset.deleteFile}`);
    } catch (error) {
      button.disabled = false;
      throw error;
    }
    // The page's total of storage has changed too.
    location.reload();
  });
}
