// What has not been sent yet, kept in the browser for one user and one conversation.

import { showProblem } from "./problems.js";

const PREFIX = "chatsite:draft:";

const page = document.getElementById("chat").dataset;
const kept = new Set();
let isLoggingOut = false;

function keyOf(name) {
  return `${PREFIX}${page.user}:${page.conversation}:${name}`;
}

export function readDraft(name, otherwise) {
  kept.add(name);
  return JSON.parse(localStorage.getItem(keyOf(name))) ?? otherwise;
}

export function keepDraft(name, value) {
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

// For a new conversation, once it has an id.
export function moveDraftsTo(conversationId) {
  const drafts = [...kept].map((name) => [name, readDraft(name, [])]);
  drafts.forEach(([name]) => keepDraft(name, []));
  page.conversation = conversationId;
  drafts.forEach(([name, value]) => keepDraft(name, value));
}

document.getElementById("logout").addEventListener("submit", () => {
  isLoggingOut = true;
  for (const key of Object.keys(localStorage).filter((name) => name.startsWith(PREFIX))) {
    localStorage.removeItem(key);
  }
});
