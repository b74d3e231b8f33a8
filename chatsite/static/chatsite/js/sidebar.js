// The sidebar's list of conversations. This opens and closes the sidebar, loads and refreshes the
// list, and keeps its place from one page to the next.

import { fetchHtml } from "./http.js";

const PLACE_KEY = "chatsite:sidebar-place";

const list = document.getElementById("conversations");
const root = document.documentElement;
let latestRefresh;

function showsArchive() {
  return list.querySelector("[data-action=archive]")?.ariaPressed === "true";
}

// The conversations of the open project are no part of the paged list.
function loadedCount() {
  return list.querySelectorAll(":scope > .entry").length;
}

function fetchEntries({ offset = 0, count = 0, archived = showsArchive() }) {
  const { project } = document.getElementById("chat").dataset;
  const query = new URLSearchParams({ offset, count, project });
  return fetchHtml(`/sidebar?${query}${archived ? "&archived" : ""}`);
}

const loadMoreObserver = new IntersectionObserver(async ([entry]) => {
  if (entry.isIntersecting) {
    loadMoreObserver.unobserve(entry.target);
    entry.target.replaceWith(await fetchEntries({ offset: entry.target.dataset.offset }));
    prepareList();
  }
});

// Marks the current page's link and returns it, and watches for the end of the list.
function prepareList() {
  const current = list.querySelector(`a[href="${location.pathname}"]`);
  current?.setAttribute("aria-current", "page");
  const more = list.querySelector(".more");
  if (more) {
    loadMoreObserver.observe(more);
  }
  list.dispatchEvent(new Event("drawn"));
  return current;
}

// Loads the list again, as far down as it went, and leaves it scrolled to the same place.
export async function refreshSidebar({ archived, count = loadedCount() } = {}) {
  const refresh = fetchEntries({ archived, count });
  latestRefresh = refresh;
  const entries = await refresh;
  // Skip a response that a newer request has overtaken, and never interrupt a rename.
  if (refresh === latestRefresh && !list.querySelector("input[type=text]")) {
    const { scrollTop } = list;
    list.replaceChildren(entries);
    list.scrollTop = scrollTop;
    prepareList();
  }
}

async function toggleArchive() {
  await refreshSidebar({ archived: !showsArchive(), count: 0 });
  list.querySelector("button, a")?.focus();
}

function toggleSidebar() {
  if (matchMedia("(max-width: 48rem)").matches) {
    root.classList.toggle("drawer-open");
  } else {
    root.dataset.sidebar = root.dataset.sidebar === "closed" ? "open" : "closed";
    localStorage.setItem("chatsite:sidebar", root.dataset.sidebar);
  }
}

async function restorePlace() {
  const place = JSON.parse(sessionStorage.getItem(PLACE_KEY));
  if (place?.archived === showsArchive()) {
    if (place.count > loadedCount() && list.querySelector(".more")) {
      await refreshSidebar({ count: place.count });
    }
    list.scrollTop = place.scrollTop;
  }
  prepareList()?.scrollIntoView({ block: "nearest" });
}

list.addEventListener("click", async (event) => {
  if (event.target.closest("[data-action=archive]")) {
    await toggleArchive();
  }
});
for (const control of document.querySelectorAll("[data-toggle-sidebar]")) {
  control.addEventListener("click", toggleSidebar);
}
addEventListener("pagehide", () => {
  const place = { archived: showsArchive(), count: loadedCount(), scrollTop: list.scrollTop };
  sessionStorage.setItem(PLACE_KEY, JSON.stringify(place));
});
restorePlace();
