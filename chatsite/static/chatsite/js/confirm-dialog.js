// The dialog that asks for confirmation before something is deleted or lost.

// Opens the dialog with `answer` on its button, and resolves to whether the user confirmed.
export function confirmAction(question, consequence, answer) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("h2").textContent = question;
  dialog.querySelector("p").textContent = consequence;
  dialog.querySelector("[value=yes]").textContent = answer;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

export function confirmDeletion(question, consequence) {
  return confirmAction(question, consequence, gettext("Delete"));
}
