// Asks the server what the next request would hold, given the draft and the files in the tray.

import { tray } from "./attachment-tray.js";
import { api } from "./http.js";
import { chosenOptions } from "./options.js";

// `html` names the HTML to add to the answer: "inspector" or "composer". A new chat has no
// `conversation` yet, so its options are sent instead.
export async function inspectDraft(conversation, html) {
  const files = await tray.ready();
  const draft = {
    content: document.getElementById("message").value,
    attachments: files.map((file) => file.id),
  };
  const path = `/context?texts=false&html=${html}`;
  if (conversation) {
    return conversation.api("POST", path, draft);
  }
  return api("POST", path, { ...draft, conversation: chosenOptions() });
}
