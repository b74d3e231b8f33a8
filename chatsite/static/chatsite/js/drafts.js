// Keeps unsent text, files, options and queued messages in localStorage, for each user and
// conversation.

import { showProblem } from "./problems.js";

const PREFIX = "chatsite:draft:";

const page = document.getElementById("chat").dataset;
// The names of the drafts that this page has read, which `moveDraftsTo` needs.
const draftNames = new Set();
let isLoggingOut = false;

function keyOf(name) {
  return `${PREFIX}${page.user}:${page.conversation || page.project}:${name}`;
}

export function readDraft(name, fallback) {
  draftNames.add(name);
  return JSON.parse(localStorage.getItem(keyOf(name))) ?? fallback;
}

// Stores a string or an array under this name. An empty value removes the draft.
export function saveDraft(name, value) {
  try {
    if (value.length && !isLoggingOut) {
      localStorage.setItem(keyOf(name), JSON.stringify(value));
    } else {
      localStorage.removeItem(keyOf(name));
    }
  } catch {
    showProblem(gettext("This draft is too large for the browser to keep across a reload."));
  }
}

// Moves a new chat's drafts to its conversation, once that has been created and has an id.
export function moveDraftsTo(conversationId) {
  const drafts = [...draftNames].map((name) => [name, readDraft(name, [])]);
  drafts.forEach(([name]) => saveDraft(name, []));
  page.conversation = conversationId;
  drafts.forEach(([name, value]) => saveDraft(name, value));
}

// Logging out removes every draft, so that the browser's next user cannot read them.
document.getElementById("logout").addEventListener("submit", () => {
  isLoggingOut = true;
  for (const key of Object.keys(localStorage).filter((name) => name.startsWith(PREFIX))) {
    localStorage.removeItem(key);
  }
});
