// The search dialog.

import { fetchHtml } from "./http.js";
import { followDirection, isComposing } from "./typing.js";

const PAUSE_BEFORE_SEARCH_MS = 120;

const dialog = document.getElementById("search");
const box = dialog.querySelector("input");
const problem = dialog.querySelector(".alert");
const results = document.getElementById("results");
let pause;
// The query that the results are for.
let answered;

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
      answered = query;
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

async function openSelected() {
  if (answered !== box.value) {
    clearTimeout(pause);
    await search();
  }
  if (answered === box.value) {
    results.querySelector("[aria-selected]")?.click();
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
    openSelected();
  }
});

dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
document.getElementById("open-search").addEventListener("click", open);
followDirection(box);
