// The dialog that asks which project to move conversations to.

const dialog = document.getElementById("move");

// Resolves to the fields that make the move, or to null if the user cancels.
export function offerMove(ids) {
  dialog.returnValue = "";
  dialog.querySelector("form").reset();
  dialog.querySelector("a").search = new URLSearchParams(ids.map((id) => ["move", id]));
  dialog.showModal();
  return new Promise((resolve) => {
    const answer = () => {
      const project = dialog.querySelector("select").value || null;
      resolve(dialog.returnValue === "yes" ? { project } : null);
    };
    dialog.addEventListener("close", answer, { once: true });
  });
}
