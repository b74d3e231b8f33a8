// What every text box needs, for people who mix scripts or use an input method.

// Safari ends composition before the Enter that confirms it arrives, and marks that key 229.
export function isComposing(event) {
  return event.isComposing || event.keyCode === 229;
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

// dir="auto" goes by the first letter, which is wrong for "Django היא ספרייה".
export function followDirection(box) {
  const update = () => {
    const sample = box.value.slice(0, 600).replace(/`[^`]*`|https?:\S+/g, "");
    const rightToLeft = sample.match(/[\p{Script=Hebrew}\p{Script=Arabic}]+/gu)?.length ?? 0;
    const latin = sample.match(/[A-Za-z][\w./-]*/g)?.length ?? 0;
    const direction = rightToLeft * 1.6 > latin ? "rtl" : "ltr";
    const wanted = rightToLeft + latin ? direction : document.documentElement.dir;
    if (box.dir !== wanted) {
      box.dir = wanted;
    }
  };
  box.addEventListener("input", update);
  update();
}
