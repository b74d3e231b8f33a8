// Learned notes, as seen from a conversation: deciding on them, the sidebar's count of them, and
// the warning before an action that removes them.

import { confirmAction } from "./confirm-dialog.js";
import { api } from "./http.js";

// Handles a button in the line under the user's message. The server then has the turn redrawn.
export function decideOnNote(conversation, turn, button) {
  const noteId = button.closest("[data-note]").dataset.note;
  return api("POST", `/notes/${noteId}/decision`, { decision: button.value });
}

export async function refreshMemoryNews() {
  const news = await api("GET", "/notes/news");
  const total = news.new + news.waiting;
  Object.assign(document.getElementById("memory-news"), { textContent: total, hidden: !total });
}

// Returns a sentence about the notes that an action would remove, or "" if there are none.
export function describeLostNotes({ learned_notes: count }) {
  const sentence = ngettext(
    "The note that was learned from it is removed from Memory.",
    "The %s notes that were learned from it are removed from Memory.",
    count,
  );
  return count > 0 ? interpolate(sentence, [count]) : "";
}

export async function notesLostWith(conversationId) {
  return describeLostNotes(await api("GET", `/conversations/${conversationId}/consequences`));
}

// Resolves to whether a conversation may be made private. The user is asked if notes would go.
export async function mayMakePrivate(conversationId) {
  const lostNotes = await notesLostWith(conversationId);
  const question = gettext("Make this conversation private?");
  return !lostNotes || confirmAction(question, lostNotes, gettext("Make private"));
}
