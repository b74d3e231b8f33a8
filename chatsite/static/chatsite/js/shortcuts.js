// The keyboard shortcuts, and the dialog that lists them.

import { isComposing } from "./text-input.js";

// Only the chat page has a message box, so elsewhere this is null.
const box = document.getElementById("message");
const helpDialog = document.getElementById("shortcuts");

function clickLast(selector) {
  [...document.querySelectorAll(selector)].at(-1)?.click();
}

// Opens the conversation above (-1) or below (1) the current one in the sidebar.
function visitNeighbour(step) {
  const links = [...document.querySelectorAll("#conversations .entry > a")];
  const currentIndex = links.findIndex((link) => link.hasAttribute("aria-current"));
  links[currentIndex + step]?.click();
}

const SHORTCUTS = {
  "Ctrl K": () => clickLast("#open-search"),
  "Ctrl Shift O": () => clickLast("#new-conversation"),
  "Ctrl Shift S": () => clickLast("#open-sidebar"),
  "Ctrl Shift Semicolon": () => clickLast(".turn-footer [data-action=copy]"),
  "Ctrl Slash": () => helpDialog.showModal(),
  "Shift Escape": () => box?.focus(),
  "Alt ArrowUp": () => visitNeighbour(-1),
  "Alt ArrowDown": () => visitNeighbour(1),
};

// These shortcuts apply only in the message box, because their keys have other uses elsewhere.
const MESSAGE_BOX_SHORTCUTS = {
  Escape: () => clickLast("#stop:not([hidden])"),
  ArrowUp: () => clickLast("#transcript > :last-child [data-action=edit]"),
};

// Returns a name such as "Ctrl Shift O". A key that types no Latin letter is named by its position,
// so that the shortcuts work on a Hebrew layout, where K types ל.
function shortcutName(event) {
  const key = /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code.replace(/^Key/, "");
  const held = { Ctrl: event.ctrlKey || event.metaKey, Alt: event.altKey, Shift: event.shiftKey };
  return [...Object.keys(held).filter((name) => held[name]), key].join(" ");
}

function actionFor(event) {
  const name = shortcutName(event);
  // Alt with an arrow opens a filter's list or calendar.
  if (event.altKey && event.target.closest("#search-filters")) {
    return null;
  }
  if (SHORTCUTS[name]) {
    return SHORTCUTS[name];
  }
  const movesCaret = name === "ArrowUp" && box?.value !== "";
  const hasOpenMenu = document.querySelector("details.menu[open], #commands:not([hidden])");
  if (event.target !== box || movesCaret || hasOpenMenu) {
    return null;
  }
  return MESSAGE_BOX_SHORTCUTS[name];
}

// This listens in the capture phase, to see an open menu before menus.js closes it on Escape.
addEventListener(
  "keydown",
  (event) => {
    const action = actionFor(event);
    if (action && !isComposing(event) && !document.querySelector("dialog[open]:not(#search)")) {
      event.preventDefault();
      action();
    }
  },
  { capture: true },
);

document.getElementById("open-shortcuts").addEventListener("click", () => helpDialog.showModal());

if (/Mac|iPhone|iPad/.test(navigator.platform)) {
  for (const key of document.querySelectorAll("#shortcuts kbd, #open-search kbd")) {
    key.textContent = key.textContent.replace("Ctrl", "⌘").replace("Alt", "⌥");
  }
}
