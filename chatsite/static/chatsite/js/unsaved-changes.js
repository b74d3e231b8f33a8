// Asks before leaving a page on which a form marked `data-warns-unsaved` has been changed.

for (const form of document.querySelectorAll("form[data-warns-unsaved]")) {
  const contents = () => new URLSearchParams(new FormData(form)).toString();
  let saved = contents();
  form.addEventListener("submit", () => {
    saved = contents();
  });
  addEventListener("beforeunload", (event) => {
    if (contents() !== saved) {
      event.preventDefault();
    }
  });
}
