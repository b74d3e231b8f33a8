// Helpers for text boxes, which handle Enter, input methods and the direction of mixed scripts.

// In choosing a direction, a right-to-left word counts for this many Latin ones, because Hebrew and
// Arabic sentences often contain English terms.
const RTL_WORD_WEIGHT = 1.6;

// Returns whether a key belongs to an input method's composition. Safari ends the composition
// before the Enter that confirms it arrives, and marks that key with code 229.
export function isComposing(event) {
  return event.isComposing || event.keyCode === 229;
}

// Returns the focus to the message box, if the page has one. It does nothing on a touch screen,
// where that would open the keyboard.
export function focusMessageBox() {
  if (!matchMedia("(pointer: coarse)").matches) {
    document.getElementById("message")?.focus({ preventScroll: true });
  }
}

export function submitOnEnter(box) {
  box.addEventListener("keydown", (event) => {
    // A phone's keyboard has no Shift-Enter, so there Enter makes a new line.
    const isPhone = matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey;
    if (event.key === "Enter" && !event.shiftKey && !isComposing(event) && !isPhone) {
      event.preventDefault();
      box.form.requestSubmit();
    }
  });
}

// Returns the direction of most words at the start of the text, not counting code and URLs.
function directionOf(text) {
  const sample = text.slice(0, 600).replace(/`[^`]*`|https?:\S+/g, "");
  const rtlWords = sample.match(/[\p{Script=Hebrew}\p{Script=Arabic}]+/gu)?.length ?? 0;
  const latinWords = sample.match(/[A-Za-z][\w./-]*/g)?.length ?? 0;
  if (rtlWords === 0 && latinWords === 0) {
    return document.documentElement.dir;
  }
  return rtlWords * RTL_WORD_WEIGHT > latinWords ? "rtl" : "ltr";
}

// Keeps the box's direction in line with its text. The browser's dir="auto" goes by the first
// letter, which is wrong for "Django היא ספרייה".
export function followDirection(box) {
  const update = () => {
    const wanted = directionOf(box.value);
    if (box.dir !== wanted) {
      box.dir = wanted;
    }
  };
  box.addEventListener("input", update);
  update();
}
