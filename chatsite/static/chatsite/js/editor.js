// The text box in which a message or a summary is edited. Its text is part of the tab's draft.

import { readDraft, saveDraft } from "./drafts.js";
import { clearProblem } from "./problems.js";
import { focusMessageBox, followDirection } from "./text-input.js";

// Each edit has its `text`, and the `selector` of the element that it is an edit of.
export function unsentEdits() {
  return readDraft("edits", []);
}

// Stores an edit in the draft, or removes it if `text` is null.
function keepEdit(selector, text) {
  const others = unsentEdits().filter((edit) => edit.selector !== selector);
  saveDraft("edits", text === null ? others : [...others, { selector, text }]);
}

// Swaps an element's contents for a text box, until `save` succeeds or the user cancels. Returns
// the text box. The box stays open if `maySave` or `save` resolves to false. `hasOtherChanges` says
// whether anything but the text has been changed.
export function openEditor(selector, text, label, save, { maySave = () => true, hasOtherChanges } = {}) {
  const form = document.getElementById("editor").content.firstElementChild.cloneNode(true);
  const box = form.querySelector("textarea");
  const saveButton = form.querySelector(".primary");
  const unsent = unsentEdits().find((edit) => edit.selector === selector);
  // What was in the box if it was sent again while an earlier text waited for the network.
  let sentMeanwhile = null;
  box.value = unsent?.text ?? text;
  saveButton.textContent = label;
  followDirection(box);

  function close() {
    keepEdit(selector, null);
    form.remove();
    focusMessageBox();
  }

  box.addEventListener("input", () => keepEdit(selector, box.value === text ? null : box.value));
  form.addEventListener("reset", close);
  box.addEventListener("keydown", (event) => {
    // Escape cancels only while nothing is changed, so that it cannot lose an edit.
    if (event.key === "Escape" && box.value === text && !hasOtherChanges?.()) {
      form.reset();
    }
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (saveButton.disabled) {
      sentMeanwhile = box.value;
      return;
    }
    if (!(await maySave())) {
      return;
    }
    box.focus();
    saveButton.disabled = true;
    try {
      if ((await save(box.value)) !== false) {
        clearProblem();
        close();
      }
    } finally {
      saveButton.disabled = false;
    }
    if (form.isConnected && box.value === sentMeanwhile) {
      sentMeanwhile = null;
      form.requestSubmit();
    }
  });
  document.querySelector(selector).append(form);
  // An edit that is only being brought back must not take the focus or move the view.
  if (!unsent) {
    box.focus();
  }
  return box;
}
