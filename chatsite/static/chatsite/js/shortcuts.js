// Keyboard shortcuts. They go by a key's place, since on a Hebrew layout K types ל.

import { isComposing } from "./typing.js";

const box = document.getElementById("message");
const list = document.getElementById("shortcuts");
const press = (selector) => [...document.querySelectorAll(selector)].at(-1)?.click();

function visitNeighbour(step) {
  const links = [...document.querySelectorAll("#conversations .entry > a")];
  links[links.findIndex((link) => link.hasAttribute("aria-current")) + step]?.click();
}

const SHORTCUTS = {
  "Ctrl K": () => press("#open-search"),
  "Ctrl Shift O": () => press("#new-conversation"),
  "Ctrl Shift S": () => press("#open-sidebar"),
  "Ctrl Shift Semicolon": () => press(".turn-footer [data-action=copy]"),
  "Ctrl Slash": () => list.showModal(),
  "Shift Escape": () => box.focus(),
  "Alt ArrowUp": () => visitNeighbour(-1),
  "Alt ArrowDown": () => visitNeighbour(1),
};

// These keys have other uses elsewhere.
const IN_THE_BOX = {
  Escape: () => press("#stop:not([hidden])"),
  ArrowUp: () => press("#transcript > :last-child [data-action=edit]"),
};

function nameOf(event) {
  const key = /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code.replace(/^Key/, "");
  const held = { Ctrl: event.ctrlKey || event.metaKey, Alt: event.altKey, Shift: event.shiftKey };
  return [...Object.keys(held).filter((name) => held[name]), key].join(" ");
}

// Before the menus' own handler, which closes them on Escape.
addEventListener(
  "keydown",
  (event) => {
    const name = nameOf(event);
    const isEditing = box.value && name === "ArrowUp";
    const isInBox = event.target === box && !isEditing && !document.querySelector("details.menu[open]");
    const action = SHORTCUTS[name] ?? (isInBox && IN_THE_BOX[name]);
    if (action && !isComposing(event) && !document.querySelector("dialog[open]:not(#search)")) {
      event.preventDefault();
      action();
    }
  },
  { capture: true },
);

document.getElementById("open-shortcuts").addEventListener("click", () => list.showModal());

if (/Mac|iPhone|iPad/.test(navigator.platform)) {
  for (const key of document.querySelectorAll("#shortcuts kbd, #open-search kbd")) {
    key.textContent = key.textContent.replace("Ctrl", "⌘").replace("Alt", "⌥");
  }
}
