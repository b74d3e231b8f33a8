// The entry point of the Memory page. It sends the page's forms and searches without leaving the
// page, so that the reader keeps their place and whatever they are typing.

import "./shell.js";
import { fetchHtml, request } from "./http.js";
import { refreshMemoryNews } from "./learned-notes.js";
import { refreshLearning } from "./learning.js";
import { clearProblem, showProblem } from "./problems.js";
import { followDirection, submitOnEnter } from "./text-input.js";

const PAUSE_BEFORE_SEARCH_MS = 200;

const lists = document.getElementById("lists");
const searchBox = document.getElementById("note-search");
const addForm = document.getElementById("add-note");
const outcome = document.getElementById("outcome");
const formsBeingSent = new WeakSet();
const preparedEditors = new WeakSet();
let latestRefresh;
let searchTimer;

// Moves each open editor into the fresh lists. If its note is not there, because of a search or of
// another tab, the whole row is moved, so that no typing is lost.
function carryOverEditors(fresh) {
  for (const editor of lists.querySelectorAll(".note-editor:not([hidden])")) {
    const freshEditor = fresh.querySelector(`#${editor.id}`);
    const box = editor.elements.text;
    if (freshEditor) {
      freshEditor.replaceWith(editor);
    } else if (box.value !== box.defaultValue) {
      fresh.querySelector("#notes > ul").prepend(editor.closest("li"));
    }
  }
}

// Returns a function that puts the focus back after the lists are redrawn: on the same control, or
// else on its row, on the row that followed it, or on the heading of the notes.
function rememberFocus() {
  const focused = document.activeElement;
  if (!lists.contains(focused)) {
    return () => {};
  }
  const row = focused.closest("li[id]");
  const ids = [row?.id, row?.nextElementSibling?.id, "waiting-title", "notes-title"];
  return () => {
    const nearby = ids.map((id) => id && document.getElementById(id)).find(Boolean);
    (focused.isConnected ? focused : nearby).focus({ preventScroll: true });
  };
}

async function refreshLists() {
  const refresh = fetchHtml(location.pathname + location.search);
  latestRefresh = refresh;
  const fresh = (await refresh).getElementById("lists");
  if (refresh !== latestRefresh) {
    return;
  }
  const refocus = rememberFocus();
  for (const details of lists.querySelectorAll("details[data-opened]")) {
    const freshDetails = fresh.querySelector(`#${details.id}`);
    freshDetails?.toggleAttribute("open", details.open);
    freshDetails?.toggleAttribute("data-opened", true);
  }
  carryOverEditors(fresh);
  lists.replaceChildren(...fresh.childNodes);
  refocus();
  await refreshMemoryNews();
}

async function search() {
  clearTimeout(searchTimer);
  const query = searchBox.value.trim();
  const parameters = query ? `?${new URLSearchParams({ search: query })}` : "";
  history.replaceState(null, "", location.pathname + parameters);
  await refreshLists();
  const headings = [...lists.querySelectorAll("h2")];
  outcome.textContent = headings.map((heading) => heading.textContent.trim()).join(". ");
}

function openEditor(row) {
  const editor = row.querySelector(".note-editor");
  const box = editor.elements.text;
  editor.hidden = false;
  if (!preparedEditors.has(editor)) {
    preparedEditors.add(editor);
    followDirection(box);
    submitOnEnter(box);
  }
  box.focus();
  box.setSelectionRange(box.value.length, box.value.length);
}

function closeEditor(editor) {
  editor.hidden = true;
  editor.closest("li").querySelector("[data-action=edit]").focus();
}

async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  clearProblem();
  outcome.textContent = "";
  try {
    await request("/memory", { method: "POST", body, headers: { Accept: "application/json" } });
  } catch (error) {
    // The note may have been changed in another tab, so the lists are brought up to date.
    if (error.status) {
      await refreshLists();
    }
    showProblem(error.message);
    return;
  }
  // Whatever was typed during the request has not been saved, so it stays in its box.
  const isAllSaved = form.querySelector("[name=text]")?.value === body.get("text");
  if (form === addForm) {
    if (isAllSaved) {
      form.elements.text.value = "";
    }
    // A search or a later page would hide the new note.
    searchBox.value = "";
    history.replaceState(null, "", location.pathname);
  } else if (form.matches(".note-editor") && isAllSaved) {
    closeEditor(form);
  }
  await refreshLists();
  outcome.textContent = body.has("delete") ? gettext("Deleted.") : gettext("Saved.");
}

document.getElementById("memory").addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (form === searchBox.form) {
    await search();
  } else if (!formsBeingSent.has(form)) {
    formsBeingSent.add(form);
    await send(form, event.submitter).finally(() => formsBeingSent.delete(form));
  }
});

lists.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button && event.detail > 1) {
    // The second click of a double click could land on Undo, or on the next row's button.
    event.preventDefault();
  } else if (button?.dataset.action === "edit") {
    openEditor(button.closest("li"));
  }
  // What the user has opened or closed stays so when the lists are redrawn.
  event.target.closest("summary")?.parentElement.toggleAttribute("data-opened", true);
});

lists.addEventListener("reset", (event) => closeEditor(event.target));

lists.addEventListener("keydown", (event) => {
  const box = event.target.closest("textarea");
  // Escape cancels only while the text is unchanged, so that it cannot lose an edit.
  if (event.key === "Escape" && box && box.value === box.defaultValue) {
    box.form.reset();
  }
});

searchBox.addEventListener("input", () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(search, PAUSE_BEFORE_SEARCH_MS);
});

// Learning and deleting a conversation change the notes too.
document.addEventListener("memory-changed", refreshLists);
// The user may have been chatting in another tab.
document.addEventListener("visibilitychange", async () => {
  if (!document.hidden) {
    await Promise.all([refreshLearning(), refreshLists()]);
  }
});
followDirection(searchBox);
followDirection(addForm.elements.text);
