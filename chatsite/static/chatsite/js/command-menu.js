// The list of commands and saved prompts that opens when a message starts with a slash.

import { fetchHtml } from "./http.js";
import { isComposing } from "./text-input.js";

// Right-to-left keyboards may put an invisible direction mark before the slash.
const TYPED_NAME = /^[\u200e\u200f]*\/([^\n]{0,60})$/;

const box = document.getElementById("message");
const list = document.getElementById("commands");
let active = null;

function shownOptions() {
  return [...list.children].filter((option) => !option.hidden);
}

function activate(option) {
  active?.removeAttribute("aria-selected");
  active = option ?? null;
  list.hidden = !active;
  if (active) {
    active.ariaSelected = "true";
    active.scrollIntoView({ block: "nearest" });
    box.setAttribute("aria-activedescendant", active.id);
  } else {
    box.removeAttribute("aria-activedescendant");
  }
}

function filter() {
  const typed = box.value.match(TYPED_NAME)?.[1].toLowerCase();
  for (const option of list.children) {
    option.hidden = typed === undefined || !option.dataset.name.toLowerCase().includes(typed);
  }
  const shown = shownOptions();
  const exact = shown.find((option) => typed && option.dataset.name.toLowerCase() === typed);
  activate(exact ?? shown[0]);
}

function choose(option) {
  if (option.dataset.href) {
    location.assign(option.dataset.href);
    return;
  }
  box.value = option.dataset.text;
  box.dispatchEvent(new Event("input"));
  activate(null);
}

box.addEventListener("input", async (event) => {
  filter();
  // The prompts are fetched at each slash, since another tab may have changed them.
  if (event.isTrusted && box.value.match(TYPED_NAME)?.[1] === "") {
    list.replaceChildren(await fetchHtml("/commands"));
    filter();
  }
});
box.addEventListener("blur", () => activate(null));

// This listens in the capture phase, to take the keys before they send, edit or stop anything.
addEventListener(
  "keydown",
  (event) => {
    if (!active || event.target !== box || isComposing(event) || event.shiftKey || event.altKey) {
      return;
    }
    const options = shownOptions();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    // A command that has been typed in full is sent.
    const isComplete = box.value === active.dataset.text;
    if (step) {
      activate(options.at((options.indexOf(active) + step) % options.length));
    } else if (event.key === "Escape") {
      activate(null);
    } else if (["Enter", "Tab"].includes(event.key) && !isComplete) {
      choose(active);
    } else {
      return;
    }
    event.preventDefault();
    event.stopImmediatePropagation();
  },
  { capture: true },
);

// Without this, the click would first take the focus from the box, and so close the list.
list.addEventListener("mousedown", (event) => event.preventDefault());
list.addEventListener("click", (event) => {
  const option = event.target.closest("[role=option]");
  if (option) {
    choose(option);
  }
});
