// Pins messages, and excludes and deletes turns, after warning of whatever else that would change.

import { confirmAction, confirmDeletion } from "./confirm-dialog.js";
import { describeLostNotes } from "./learned-notes.js";
import { focusMessageBox } from "./text-input.js";

const TOO_LARGE = 413;

export async function togglePinned(conversation, turn, button) {
  const path = `/messages/${button.dataset.message}`;
  const fields = { pinned: button.ariaPressed !== "true", whole_reply: true };
  try {
    await conversation.api("PATCH", path, { ...fields, whole_files: true });
  } catch (error) {
    if (error.status !== TOO_LARGE) {
      throw error;
    }
    if (await confirmAction(gettext("Pin it anyway?"), error.message, gettext("Pin"))) {
      await conversation.api("PATCH", path, fields);
    }
  }
}

function consequencesOf(conversation, turn, action) {
  return conversation.api("GET", `/turns/${turn.dataset.turn}/consequences?action=${action}`);
}

// Returns the sentence with the conversations' titles in it, or "" if there are none.
function withTitles(titles, sentence) {
  // The two marks keep a title's direction from disturbing the words around it.
  const quoted = titles.map((title) => `“\u2068${title}\u2069”`);
  return titles.length > 0 ? interpolate(sentence, [quoted.join(", ")]) : "";
}

function lostEdits(consequences) {
  return withTitles(
    consequences.edited_summaries,
    gettext("The summary that you edited in %s is replaced, and your changes to it are lost."),
  );
}

export async function toggleExcluded(conversation, turn) {
  const excluded = !turn.matches(".excluded");
  const consequences = await consequencesOf(conversation, turn, "exclude");
  const copies = withTitles(consequences.copies, gettext("This also applies to its copy in %s."));
  const warning = [lostEdits(consequences), copies, describeLostNotes(consequences)]
    .filter(Boolean)
    .join(" ");
  const question = excluded ? gettext("Exclude this turn?") : gettext("Include this turn again?");
  const answer = excluded ? gettext("Exclude") : gettext("Include");
  if (!warning || (await confirmAction(question, warning, answer))) {
    await conversation.api("PATCH", `/turns/${turn.dataset.turn}`, { excluded });
  }
}

export async function deleteTurn(conversation, turn) {
  const consequences = await consequencesOf(conversation, turn, "delete");
  const sentences = [
    turn.querySelector(".versions")
      ? gettext("The message and its reply are erased in every version, with any summary of them.")
      : gettext("The message and its reply are erased, with any summary of them."),
    lostEdits(consequences),
    consequences.quotations > 0 && gettext("Tool results that quote it are erased too."),
    describeLostNotes(consequences),
    withTitles(consequences.copies, gettext("Its copy in %s stays.")),
    turn.querySelector(".memory-change.applied") && gettext("What it saved stays in Memory."),
  ];
  const warning = sentences.filter(Boolean).join(" ");
  if (await confirmDeletion(gettext("Delete this turn for good?"), warning)) {
    await conversation.api("DELETE", `/turns/${turn.dataset.turn}?versions=true`);
    focusMessageBox();
  }
}

// Resolves to whether an edit of the turn may be sent. The user is asked if the turn is excluded.
export async function mayEdit(turn, keepsFiles) {
  if (!turn.matches(".excluded")) {
    return true;
  }
  if (keepsFiles) {
    throw new Error(gettext("This turn is excluded. Remove its files, or include it again first."));
  }
  return confirmAction(
    gettext("Send this edit?"),
    gettext("This turn is excluded, but the model will be sent every word of your edit."),
    gettext("Send"),
  );
}
