// The search dialog, which searches as the user types and lets the keyboard pick a result.

import { fetchHtml } from "./http.js";
import { chosenFilters, clearFilters, onFiltersChanged, showFilters } from "./search-filters.js";
import { followDirection, isComposing } from "./text-input.js";

const PAUSE_BEFORE_SEARCH_MS = 120;

const dialog = document.getElementById("search");
const box = dialog.querySelector("[role=combobox]");
const problem = dialog.querySelector(".alert");
const status = dialog.querySelector("[role=status]");
const answer = document.getElementById("search-answer");
let searchTimer;
// Counts the requests. Responses can arrive out of order, so only the latest one's is shown.
let requestCount = 0;
// The query and the filters whose results are being shown.
let shownSearch;

function wantedSearch() {
  return new URLSearchParams({ q: box.value, ...chosenFilters() }).toString();
}

function open() {
  showFilters();
  if (!dialog.open) {
    dialog.showModal();
  }
  box.select();
}

function shownResults() {
  return [...answer.querySelectorAll(".result")];
}

function selected() {
  return answer.querySelector("[aria-selected]");
}

function select(result) {
  selected()?.removeAttribute("aria-selected");
  result?.setAttribute("aria-selected", "true");
  result?.scrollIntoView({ block: "nearest" });
  box.setAttribute("aria-activedescendant", result?.id ?? "");
}

function show(html, errorText = "") {
  answer.replaceChildren(html);
  problem.textContent = errorText;
  problem.hidden = !errorText;
  box.setAttribute("aria-expanded", shownResults().length > 0);
  const remarks = [...answer.querySelectorAll("[data-announce]")];
  status.textContent = remarks.map((remark) => remark.textContent).join(" ");
}

// Fetches and shows the results. Returns false if a later search overtook this one.
async function load(limit) {
  clearTimeout(searchTimer);
  const request = ++requestCount;
  const wanted = wantedSearch();
  let html = "";
  let errorText = "";
  try {
    if (box.value.trim()) {
      html = await fetchHtml(limit ? `/search?${wanted}&limit=${limit}` : `/search?${wanted}`);
    }
  } catch (error) {
    errorText = error.message;
  }
  if (request !== requestCount || wanted !== wantedSearch()) {
    return false;
  }
  shownSearch = errorText ? undefined : wanted;
  show(html, errorText);
  return true;
}

async function search() {
  if (await load()) {
    select(shownResults()[0]);
    answer.scrollTop = 0;
  }
}

// Fetches a longer list, and moves to its first new result. The whole list is fetched again, so
// that nothing is repeated or skipped if the ranking has changed meanwhile.
async function showMore() {
  const button = document.getElementById("more-results");
  if (!button || button.ariaDisabled || shownSearch !== wantedSearch()) {
    return;
  }
  button.ariaDisabled = "true";
  const seen = new Set(shownResults().map((result) => result.id));
  if (!(await load(button.value))) {
    return;
  }
  const results = shownResults();
  select(results.find((result) => !seen.has(result.id)) ?? results.at(-1));
  // The button is gone. A result takes its focus, since the box would open a phone's keyboard.
  if (document.activeElement === document.body) {
    (selected() ?? box).focus();
  }
}

async function openSelected() {
  if (shownSearch !== wantedSearch()) {
    await search();
  }
  if (shownSearch === wantedSearch()) {
    selected()?.click();
  }
}

// Moves the selection for an arrow key. Going down from the last result fetches more.
function followArrow(event) {
  const isDown = event.key === "ArrowDown";
  if (!selected() || (!isDown && event.key !== "ArrowUp")) {
    return;
  }
  event.preventDefault();
  const next = isDown ? selected().nextElementSibling : selected().previousElementSibling;
  if (next) {
    select(next);
    if (event.target !== box) {
      next.focus();
    }
  } else if (isDown) {
    showMore();
  } else {
    box.focus();
  }
}

box.addEventListener("input", () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(search, PAUSE_BEFORE_SEARCH_MS);
});

box.addEventListener("keydown", (event) => {
  if (isComposing(event)) {
    return;
  }
  if (event.key === "Enter") {
    openSelected();
  } else {
    followArrow(event);
  }
});

answer.addEventListener("keydown", followArrow);

onFiltersChanged(() => {
  box.placeholder = chosenFilters().conversation_id
    ? gettext("Search this conversation")
    : gettext("Search every conversation");
  search();
});

dialog.addEventListener("click", (event) => {
  if (event.target.id === "more-results") {
    showMore();
  } else if (event.target.id === "clear-filters") {
    clearFilters();
    box.focus();
  } else if (event.target === dialog) {
    // A click on the backdrop has the dialog itself as its target.
    dialog.close();
  }
});
document.getElementById("open-search").addEventListener("click", open);
followDirection(box);
