// The one place where the chat page says that something went wrong.

const box = document.getElementById("problem");

export function showProblem(text) {
  box.textContent = text;
  box.hidden = false;
  box.scrollIntoView({ block: "nearest" });
}

// Given a text, it clears only that problem.
export function clearProblem(text = box.textContent) {
  box.hidden ||= text === box.textContent;
}

// So that no handler needs a catch of its own for a failure to be seen.
addEventListener("unhandledrejection", (event) => {
  showProblem(event.reason.message);
  // Plain errors are ours, and have now been shown. Any other kind is a bug, for the console too.
  if (event.reason.name === "Error") {
    event.preventDefault();
  }
});
