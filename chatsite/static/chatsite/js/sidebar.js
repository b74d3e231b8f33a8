// The sidebar's list of conversations. This opens and closes the sidebar, loads more of the list,
// and renames and deletes conversations.

import { api, fetchHtml } from "./http.js";
import { confirmDeletion } from "./confirm-dialog.js";
import { notesLostWith } from "./learned-notes.js";
import { followDirection, isComposing } from "./text-input.js";

const list = document.getElementById("conversations");
const root = document.documentElement;
let latestRefresh;
let showsArchive = false;

function fetchEntries(offset = 0) {
  const { project } = document.getElementById("chat").dataset;
  return fetchHtml(`/sidebar?offset=${offset}&project=${project}${showsArchive ? "&archived" : ""}`);
}

const loadMoreObserver = new IntersectionObserver(async ([entry]) => {
  if (entry.isIntersecting) {
    loadMoreObserver.unobserve(entry.target);
    entry.target.replaceWith(await fetchEntries(entry.target.dataset.offset));
    prepareList();
  }
});

// Marks the current conversation's link and returns it, and watches for the end of the list.
function prepareList() {
  const current = list.querySelector(`a[href="${location.pathname}"]`);
  current?.setAttribute("aria-current", "page");
  const more = list.querySelector(".more");
  if (more) {
    loadMoreObserver.observe(more);
  }
  return current;
}

export async function refreshSidebar() {
  const refresh = fetchEntries();
  latestRefresh = refresh;
  const entries = await refresh;
  // Skip a response that a newer request has overtaken, and never interrupt a rename.
  if (refresh === latestRefresh && !list.querySelector("input")) {
    list.replaceChildren(entries);
    prepareList();
  }
}

function rename(entry) {
  const link = entry.querySelector("a");
  const box = Object.assign(document.createElement("input"), {
    type: "text",
    value: link.textContent,
    maxLength: 200,
    ariaLabel: gettext("Title"),
  });
  followDirection(box);
  box.addEventListener("keydown", (event) => {
    if (isComposing(event)) {
      return;
    }
    if (event.key === "Escape") {
      box.value = link.textContent;
    }
    if (event.key === "Enter" || event.key === "Escape") {
      event.preventDefault();
      box.blur();
      link.focus();
    }
  });
  box.addEventListener("blur", () => finishRenaming(entry, box), { once: true });
  entry.append(box);
  box.focus();
  box.select();
}

async function finishRenaming(entry, box) {
  const link = entry.querySelector("a");
  const title = box.value.trim();
  box.remove();
  if (title && title !== link.textContent) {
    const stored = await api("PATCH", `/conversations/${entry.dataset.id}`, { title });
    link.textContent = stored.title;
    link.dir = box.dir;
  }
}

async function remove(entry) {
  const link = entry.querySelector("a");
  // U+2068 and U+2069 isolate the title, so that its direction does not reorder the sentence.
  const consequence = interpolate(gettext("“%s” will be deleted for good."), [
    `\u2068${link.textContent}\u2069`,
  ]);
  const lostNotes = await notesLostWith(entry.dataset.id);
  const warning = `${consequence} ${lostNotes}`.trim();
  if (await confirmDeletion(gettext("Delete this conversation?"), warning)) {
    await api("DELETE", `/conversations/${entry.dataset.id}`);
    if (link.hasAttribute("aria-current")) {
      location.assign("/");
    } else {
      document.dispatchEvent(new Event("memory-changed"));
      await refreshSidebar();
    }
  }
}

async function toggleArchive() {
  showsArchive = !showsArchive;
  await refreshSidebar();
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

// The handler for each button in the list, by its `data-action`.
const ACTIONS = { rename, delete: remove, archive: toggleArchive };

list.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const action = ACTIONS[button?.dataset.action];
  action?.(event.target.closest(".entry"));
});
for (const control of document.querySelectorAll("[data-toggle-sidebar]")) {
  control.addEventListener("click", toggleSidebar);
}
prepareList()?.scrollIntoView({ block: "nearest" });
