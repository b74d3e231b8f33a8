// The page for importing, exporting and deleting.

import { onDrop } from "./dropping.js";
import { api } from "./http.js";
import { importFile, showEarlierImports } from "./imports.js";
import { clearProblem } from "./problems.js";

const EARLIER_SHOWN = 5;

const picker = document.getElementById("export-picker");
const deletion = document.getElementById("delete-everything");

onDrop(
  (files) => files.forEach(importFile),
  (isOver) => document.body.classList.toggle("dragging", isOver),
);

document.getElementById("choose-export").addEventListener("click", () => picker.click());

picker.addEventListener("change", () => {
  [...picker.files].forEach(importFile);
  picker.value = "";
});

deletion.addEventListener("submit", async (event) => {
  event.preventDefault();
  clearProblem();
  const button = deletion.querySelector("button");
  button.disabled = true;
  await api("POST", "/delete-everything", { username: deletion.elements.username.value.trim() }).finally(() => {
    button.disabled = false;
  });
  for (const key of Object.keys(localStorage).filter((name) => name.startsWith("chatsite:draft:"))) {
    localStorage.removeItem(key);
  }
  deletion.reset();
  document.getElementById("imports").replaceChildren();
  document.getElementById("deleted").hidden = false;
});

showEarlierImports(EARLIER_SHOWN);
