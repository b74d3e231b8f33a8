// Refuses text that is over a box's `maxlength`. A browser would cut it short without a word.

for (const box of document.querySelectorAll("textarea[maxlength]")) {
  const limit = box.maxLength;
  box.removeAttribute("maxlength");
  box.addEventListener("input", () => {
    const length = [...box.value].length;
    const numbers = { length: length.toLocaleString(), limit: limit.toLocaleString() };
    const message = gettext("This has %(length)s characters, and the limit is %(limit)s.");
    box.setCustomValidity(length > limit ? interpolate(message, numbers, true) : "");
  });
  box.form.addEventListener("reset", () => box.setCustomValidity(""));
}
