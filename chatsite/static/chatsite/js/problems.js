// The one place where the chat page says that something went wrong.

const box = document.getElementById("problem");

export function showProblem(text) {
  box.textContent = text;
  box.hidden = false;
}

export function clearProblem() {
  box.hidden = true;
}

// So that no handler needs a catch of its own for a failure to be seen.
addEventListener("unhandledrejection", (event) => {
  showProblem(event.reason.message);
});
