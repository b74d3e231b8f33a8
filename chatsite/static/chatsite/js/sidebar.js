// The list of conversations: opening and closing it, loading more, renaming and deleting.

import { api, fetchHtml } from "./http.js";
import { confirmDeletion } from "./confirming.js";
import { followDirection, isComposing } from "./typing.js";

const list = document.getElementById("conversations");
const root = document.documentElement;
let latestRefresh;
let showsArchive = false;

function fetchEntries(offset = 0) {
  return fetchHtml(`/sidebar?offset=${offset}${showsArchive ? "&archived" : ""}`);
}

const bottom = new IntersectionObserver(async ([entry]) => {
  if (entry.isIntersecting) {
    bottom.unobserve(entry.target);
    entry.target.replaceWith(await fetchEntries(entry.target.dataset.offset));
    prepareList();
  }
});

function prepareList() {
  const current = list.querySelector(`a[href="${location.pathname}"]`);
  current?.setAttribute("aria-current", "page");
  const more = list.querySelector(".more");
  if (more) {
    bottom.observe(more);
  }
  return current;
}

export async function refreshSidebar() {
  const refresh = fetchEntries();
  latestRefresh = refresh;
  const entries = await refresh;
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
    link.textContent = (await api("PATCH", `/conversations/${entry.dataset.id}`, { title })).title;
    link.dir = box.dir;
  }
}

async function remove(entry) {
  const link = entry.querySelector("a");
  const consequence = interpolate(gettext("“%s” will be deleted for good."), [`\u2068${link.textContent}\u2069`]);
  if (await confirmDeletion(gettext("Delete this conversation?"), consequence)) {
    await api("DELETE", `/conversations/${entry.dataset.id}`);
    if (link.hasAttribute("aria-current")) {
      location.assign("/");
    } else {
      await refreshSidebar();
    }
  }
}

async function toggleArchive() {
  showsArchive = !showsArchive;
  await refreshSidebar();
  list.querySelector("button, a")?.focus();
}

function toggle() {
  if (matchMedia("(max-width: 48rem)").matches) {
    root.classList.toggle("drawer-open");
  } else {
    root.dataset.sidebar = root.dataset.sidebar === "closed" ? "open" : "closed";
    localStorage.setItem("chatsite:sidebar", root.dataset.sidebar);
  }
}

list.addEventListener("click", (event) => {
  const action = { rename, delete: remove, archive: toggleArchive }[event.target.closest("button")?.dataset.action];
  action?.(event.target.closest(".entry"));
});
for (const control of document.querySelectorAll("[data-toggle-sidebar]")) {
  control.addEventListener("click", toggle);
}
prepareList()?.scrollIntoView({ block: "nearest" });
