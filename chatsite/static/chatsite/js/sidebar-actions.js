// Renames, stars, archives, moves and deletes the sidebar's conversations, singly or several at once.

import { confirmDeletion } from "./confirm-dialog.js";
import { api } from "./http.js";
import { notesLostWith } from "./learned-notes.js";
import { offerMove } from "./move-dialog.js";
import { clearProblem } from "./problems.js";
import { refreshSidebar } from "./sidebar.js";
import { focusMessageBox, followDirection, isComposing } from "./text-input.js";

const list = document.getElementById("conversations");
const menu = document.getElementById("entry-menu");
const toolbar = document.getElementById("selection");
// The id of the conversation whose menu was opened last.
let menuId;
// The ids of the ticked conversations, while several are being selected.
const selected = new Set();

function entryOf(id) {
  return list.querySelector(`.entry[data-id="${id}"]`);
}

function rename([id]) {
  const link = entryOf(id).querySelector("a");
  const box = Object.assign(document.createElement("input"), {
    type: "text",
    value: link.textContent,
    maxLength: 200,
    ariaLabel: gettext("Title"),
  });
  followDirection(box);
  box.addEventListener("keydown", (event) => {
    if (isComposing(event) || !["Enter", "Escape"].includes(event.key)) {
      return;
    }
    if (event.key === "Escape") {
      box.value = link.textContent;
    }
    event.preventDefault();
    box.blur();
    link.focus();
    focusMessageBox();
  });
  const finish = async () => {
    const title = box.value.trim();
    box.remove();
    if (title && title !== link.textContent) {
      await change([id], { title });
    }
  };
  box.addEventListener("blur", finish, { once: true });
  link.after(box);
  box.focus();
  box.select();
}

// Whatever was done before a failure is shown too.
async function forEachThenRefresh(ids, action) {
  try {
    for (const id of ids) {
      await action(id);
    }
  } finally {
    await refreshSidebar();
  }
}

function change(ids, fields) {
  return forEachThenRefresh(ids, (id) => api("PATCH", `/conversations/${id}`, fields));
}

function allHave(ids, mark) {
  return ids.length > 0 && ids.every((id) => mark in entryOf(id).dataset);
}

async function describeDeletion(ids) {
  const lostNotes = (await Promise.all(ids.map(notesLostWith))).filter(Boolean);
  if (ids.length === 1) {
    // U+2068 and U+2069 isolate the title, so that its direction does not reorder the sentence.
    const title = `\u2068${entryOf(ids[0]).querySelector("a").textContent}\u2069`;
    const text = interpolate(gettext("“%s” will be deleted for good."), [title]);
    return [gettext("Delete this conversation?"), [text, ...lostNotes].join(" ")];
  }
  const sentences = [interpolate(gettext("%s conversations will be deleted for good."), [ids.length])];
  if (lostNotes.length > 0) {
    sentences.push(gettext("So will the notes that were learned only from them."));
  }
  return [gettext("Delete these conversations?"), sentences.join(" ")];
}

async function remove(ids) {
  if (!(await confirmDeletion(...(await describeDeletion(ids))))) {
    return;
  }
  // Deleting the open conversation leaves the page, so that one goes last.
  const openId = document.getElementById("chat").dataset.conversation;
  const others = ids.filter((id) => id !== openId);
  await forEachThenRefresh(others, (id) => api("DELETE", `/conversations/${id}`));
  if (ids.includes(openId)) {
    await api("DELETE", `/conversations/${openId}`);
    location.assign("/");
  } else {
    document.dispatchEvent(new Event("memory-changed"));
    focusMessageBox();
  }
}

function showStates(buttons, ids) {
  for (const button of buttons.querySelectorAll("[data-mark]")) {
    button.ariaPressed = String(allHave(ids, button.dataset.mark));
  }
}

function drawSelection() {
  list.classList.toggle("selecting", !toolbar.hidden);
  for (const id of [...selected].filter((one) => !entryOf(one))) {
    selected.delete(id);
  }
  for (const box of list.querySelectorAll("input[type=checkbox]")) {
    box.checked = selected.has(box.parentElement.dataset.id);
  }
  toolbar.querySelector("[role=status]").textContent = interpolate(gettext("Selected: %s"), [selected.size]);
  showStates(toolbar, [...selected]);
}

function select(ids) {
  selected.clear();
  ids.forEach((id) => selected.add(id));
  toolbar.hidden = ids.length === 0;
  drawSelection();
  entryOf(ids[0])?.querySelector("input").focus();
}

// The handler for each button of the menu and the toolbar, by its `value`.
const ACTIONS = {
  rename,
  star: (ids) => change(ids, { starred: !allHave(ids, "starred") }),
  archive: (ids) => change(ids, { archived: !allHave(ids, "archived") }),
  move: async (ids) => {
    const fields = await offerMove(ids);
    if (fields) {
      await change(ids, fields);
    }
  },
  select,
  delete: remove,
};

function openMenu(button) {
  menuId = button.parentElement.dataset.id;
  showStates(menu, [menuId]);
  menu.showPopover();
  const { left, right, bottom } = button.getBoundingClientRect();
  const start = document.dir === "rtl" ? left : right - menu.offsetWidth;
  menu.style.left = `${Math.max(start, 0)}px`;
  menu.style.top = `${Math.max(Math.min(bottom, innerHeight - menu.offsetHeight - 8), 0)}px`;
  menu.querySelector("button").focus();
}

list.addEventListener("click", (event) => {
  const entry = event.target.closest(".entry");
  if (entry && !toolbar.hidden) {
    if (event.target.closest("a")) {
      event.preventDefault();
    }
    if (!selected.delete(entry.dataset.id)) {
      selected.add(entry.dataset.id);
    }
    drawSelection();
  } else if (entry && event.target.closest("button")) {
    openMenu(event.target.closest("button"));
  }
});
list.addEventListener("drawn", drawSelection);
menu.addEventListener("click", async (event) => {
  const action = ACTIONS[event.target.closest("button")?.value];
  if (action) {
    menu.hidePopover();
    clearProblem();
    await action([menuId]);
  }
});
toolbar.addEventListener("click", async (event) => {
  const name = event.target.closest("button")?.value;
  if (name === "done") {
    select([]);
    focusMessageBox();
  } else if (name && selected.size > 0 && event.detail <= 1) {
    clearProblem();
    await ACTIONS[name]([...selected]);
  }
});
