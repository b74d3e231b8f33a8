// Keeps what the user has typed and not sent in localStorage, for each user and conversation.
//
// A draft is one tab's text, files, options and open edits. Each tab stores its own under its own
// key, so no tab overwrites another's. A tab that has none opens with the latest, and takes that
// one over at its first change. Shared values, such as the queue, are the same in every tab.

import { showProblem } from "./problems.js";

const PREFIX = "chatsite:draft:";
const DRAFT = "tab:";
// sessionStorage has the id of this tab's draft, so that a reload finds the same one.
const OWN_ID_KEY = "chatsite:draft-id";
// Earlier releases stored each of these under a key of its own.
const OLD_FIELDS = ["text", "files", "options"];

const page = document.getElementById("chat").dataset;
let isLoggingOut = false;
let ownId = sessionStorage.getItem(OWN_ID_KEY) ?? takeNewId();
// The keys of the draft that this tab opened with, if that was not its own.
let borrowedKeys = [];
const draft = readShared(DRAFT + ownId, null) ?? borrowDraft();

function takeNewId() {
  const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
  sessionStorage.setItem(OWN_ID_KEY, id);
  return id;
}

function keyOf(name, conversationId = page.conversation) {
  return `${PREFIX}${page.user}:${conversationId || page.project}:${name}`;
}

function read(key) {
  return JSON.parse(localStorage.getItem(key));
}

function write(key, value) {
  try {
    if (value === null || isLoggingOut) {
      localStorage.removeItem(key);
    } else {
      localStorage.setItem(key, JSON.stringify(value));
    }
  } catch {
    showProblem(gettext("This draft is too large for the browser to keep across a reload."));
  }
}

function borrowDraft() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(keyOf(DRAFT)));
  const [latest] = keys.sort((one, other) => read(other).savedAt - read(one).savedAt);
  if (latest) {
    borrowedKeys = [latest];
    return read(latest);
  }
  borrowedKeys = OLD_FIELDS.map((name) => keyOf(name));
  return Object.fromEntries(OLD_FIELDS.map((name) => [name, read(keyOf(name))]));
}

function storeDraft() {
  // If the tab that wrote the borrowed draft is still open, it stores its own again.
  for (const key of borrowedKeys.splice(0)) {
    // That tab may have gone on typing, and this one has never seen those words.
    if (read(key)?.savedAt === draft.savedAt) {
      write(key, null);
    }
  }
  const isEmpty = !(draft.text || draft.files?.length || draft.edits?.length);
  write(keyOf(DRAFT + ownId), isEmpty ? null : { ...draft, savedAt: Date.now() });
}

export function tabId() {
  return ownId;
}

export function readDraft(name, fallback) {
  return draft[name] ?? fallback;
}

// Stores a string or an array under this name, in this tab's draft.
export function saveDraft(name, value) {
  const wasEmpty = !draft[name]?.length;
  const isSame = value.length ? JSON.stringify(value) === JSON.stringify(draft[name]) : wasEmpty;
  draft[name] = value;
  if (!isSame) {
    storeDraft();
  }
}

export function readShared(name, fallback) {
  return read(keyOf(name)) ?? fallback;
}

// Stores a value for every tab, or removes it if `value` is null.
export function saveShared(name, value) {
  write(keyOf(name), value);
}

// Passes a value to the other tabs of this conversation, or of a new chat for "", and keeps nothing.
export function tellOtherTabs(conversationId, name, value) {
  write(keyOf(name, conversationId), value);
  write(keyOf(name, conversationId), null);
}

// Calls `listener` with each value that another tab stores under this name.
export function onSharedChange(name, listener) {
  addEventListener("storage", (event) => {
    if (event.key === keyOf(name)) {
      listener(JSON.parse(event.newValue));
    }
  });
}

// Moves a new chat's draft to its conversation, once that has been created and has an id.
export function moveDraftTo(conversationId) {
  write(keyOf(DRAFT + ownId), null);
  page.conversation = conversationId;
  storeDraft();
}

addEventListener("storage", (event) => {
  if (event.key === `${PREFIX}logging-out`) {
    isLoggingOut = true;
  } else if (event.key === keyOf(DRAFT + ownId) && document.getElementById("composer")) {
    // A duplicated tab starts with this tab's id, and has now written its own text under it.
    if (event.newValue !== null) {
      ownId = takeNewId();
    }
    storeDraft();
  }
});

// Logging out removes every draft, so that the browser's next user cannot read them.
document.getElementById("logout").addEventListener("submit", () => {
  write(`${PREFIX}logging-out`, true);
  isLoggingOut = true;
  for (const key of Object.keys(localStorage).filter((name) => name.startsWith(PREFIX))) {
    localStorage.removeItem(key);
  }
});
