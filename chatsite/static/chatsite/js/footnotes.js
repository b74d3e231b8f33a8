// Takes the reader from a footnote's mark to its text, and back.

// The mark that was followed last. A footnote may have several.
let lastMark;

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-footnote], [data-footnote-text]");
  if (!button) {
    return;
  }
  const reply = button.closest(".reply, .prose");
  const { footnote, footnoteText } = button.dataset;
  let target;
  if (footnote) {
    lastMark = button;
    target = reply.querySelector(`[data-footnote-text="${CSS.escape(footnote)}"]`);
  } else if (reply.contains(lastMark ?? null) && lastMark.dataset.footnote === footnoteText) {
    target = lastMark;
  } else {
    target = reply.querySelector(`[data-footnote="${CSS.escape(footnoteText)}"]`);
  }
  target?.focus({ preventScroll: true });
  target?.scrollIntoView({ block: "nearest" });
});
