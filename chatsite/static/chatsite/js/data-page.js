// The settings page that imports, exports and deletes the user's data.

import { onDrop } from "./file-drop.js";
import { api } from "./http.js";
import { importFile, showEarlierImports } from "./imports.js";
import { refreshLearning } from "./learning.js";
import { clearProblem } from "./problems.js";

const EARLIER_IMPORTS_SHOWN = 5;

const picker = document.getElementById("export-picker");
const deleteForm = document.getElementById("delete-everything");

async function importAndOfferLearning(file) {
  await importFile(file);
  await refreshLearning();
}

onDrop(
  (files) => files.forEach(importAndOfferLearning),
  (isOver) => document.body.classList.toggle("dragging", isOver),
);

document.getElementById("choose-export").addEventListener("click", () => picker.click());

picker.addEventListener("change", () => {
  [...picker.files].forEach(importAndOfferLearning);
  picker.value = "";
});

deleteForm.addEventListener("submit", async (event) => {
  event.preventDefault();
  clearProblem();
  const button = deleteForm.querySelector("button");
  button.disabled = true;
  try {
    await api("POST", "/delete-everything", {
      username: deleteForm.elements.username.value.trim(),
    });
  } finally {
    button.disabled = false;
  }
  // Unsent drafts are in the browser, where the server cannot delete them.
  for (const key of Object.keys(localStorage).filter((name) =>
    name.startsWith("chatsite:draft:"),
  )) {
    localStorage.removeItem(key);
  }
  deleteForm.reset();
  document.getElementById("imports").replaceChildren();
  document.getElementById("deleted").hidden = false;
  await refreshLearning();
});

showEarlierImports(EARLIER_IMPORTS_SHOWN, refreshLearning);
