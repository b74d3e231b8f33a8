// The search dialog, and the jump to a message that one of its results leads to.

import { fetchHtml } from "./http.js";
import { goTo } from "./scrolling.js";
import { followDirection, isComposing } from "./typing.js";

const PAUSE_BEFORE_SEARCH_MS = 120;

const dialog = document.getElementById("search");
const box = dialog.querySelector("input");
const problem = dialog.querySelector(".alert");
const results = document.getElementById("results");
let pause;

export async function showTarget(conversation, turnId, position) {
  const turn = document.getElementById(`turn-${turnId}`);
  if (!turn) {
    // It is on another branch.
    await conversation.api("PUT", "/head", { turn_id: Number(turnId) });
    location.reload();
    return;
  }
  const message = turn.querySelector(position === "0" ? ".bubble" : `[data-position="${position}"]`) ?? turn;
  goTo(message);
  message.classList.add("found");
  history.replaceState(null, "", location.pathname);
}

function open() {
  if (!dialog.open) {
    dialog.showModal();
  }
  box.select();
}

function select(result) {
  results.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  result?.setAttribute("aria-selected", "true");
  result?.scrollIntoView({ block: "nearest" });
  box.setAttribute("aria-activedescendant", result?.id ?? "");
}

async function search() {
  const query = box.value;
  try {
    const found = query.trim() ? await fetchHtml(`/search?${new URLSearchParams({ q: query })}`) : "";
    // An answer may arrive after that to a later query.
    if (query === box.value) {
      problem.hidden = true;
      results.replaceChildren(found);
      select(results.querySelector(".result"));
    }
  } catch (error) {
    results.replaceChildren();
    problem.textContent = error.message;
    problem.hidden = false;
  }
}

box.addEventListener("input", () => {
  clearTimeout(pause);
  pause = setTimeout(search, PAUSE_BEFORE_SEARCH_MS);
});

box.addEventListener("keydown", (event) => {
  const current = results.querySelector("[aria-selected]");
  const next = { ArrowDown: current?.nextElementSibling, ArrowUp: current?.previousElementSibling }[event.key];
  if (isComposing(event)) {
    return;
  }
  if (next) {
    event.preventDefault();
    select(next);
  } else if (event.key === "Enter") {
    current?.click();
  }
});

document.addEventListener("keydown", (event) => {
  // By its place, since on a Hebrew keyboard this key types ל.
  const isK = event.key === "k" || (event.code === "KeyK" && !/^[a-z]$/i.test(event.key));
  if (isK && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    open();
  }
});

dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
document.getElementById("open-search").addEventListener("click", open);
followDirection(box);
if (/Mac|iPhone|iPad/.test(navigator.platform)) {
  document.querySelector("#open-search kbd").textContent = "⌘K";
}
