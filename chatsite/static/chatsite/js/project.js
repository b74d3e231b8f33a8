// The entry point of a project's page.

import "./shell.js";
import { confirmAction, confirmDeletion } from "./confirm-dialog.js";
import { onDrop } from "./file-drop.js";
import "./file-text.js";
import { api, fetchHtml, request } from "./http.js";
import { clearProblem, showProblem } from "./problems.js";
import { refreshSidebar } from "./sidebar.js";

const projectId = document.getElementById("chat").dataset.project;
const path = `/projects/${projectId}`;
const settings = document.getElementById("project-settings");
const picker = document.getElementById("file-picker");
const deletion = document.getElementById("delete-project");

// Replaces the lists with fresh copies, and leaves alone whatever is being typed.
async function refresh() {
  const fresh = await fetchHtml(location.pathname + location.search);
  for (const part of document.querySelectorAll("[data-refresh]")) {
    part.replaceWith(fresh.getElementById(part.id));
  }
}

function typedSettings() {
  const { name, instructions, local_only: localOnly } = settings.elements;
  return { name: name.value, instructions: instructions.value, local_only: localOnly.checked };
}

let savedSettings = typedSettings();

// Only what was changed here is sent, so that a change made in another tab is not undone.
function changedSettings() {
  const changed = Object.entries(typedSettings()).filter(([name, value]) => value !== savedSettings[name]);
  return Object.fromEntries(changed);
}

// Shows what is stored, which another tab may have changed, unless the user has gone on typing.
function showStored(stored, sent) {
  savedSettings = { name: stored.name, instructions: stored.instructions, local_only: stored.local_only };
  const now = typedSettings();
  for (const [name, value] of Object.entries(savedSettings)) {
    if (now[name] !== sent[name]) {
      continue;
    }
    if (name === "local_only") {
      settings.elements[name].checked = value;
    } else {
      settings.elements[name].value = value;
    }
  }
}

settings.addEventListener("submit", async (event) => {
  event.preventDefault();
  clearProblem();
  const typed = typedSettings();
  const stored = await api("PATCH", path, changedSettings());
  showStored(stored, typed);
  document.getElementById("saved").textContent = gettext("Saved.");
  await Promise.all([refresh(), refreshSidebar()]);
});
settings.addEventListener("input", () => {
  document.getElementById("saved").textContent = "";
});
addEventListener("beforeunload", (event) => {
  if (Object.keys(changedSettings()).length > 0) {
    event.preventDefault();
  }
});

// A file with the same name as another is usually a newer version of it.
async function offerToReplace(added) {
  const { items } = await api("GET", `${path}/files`);
  const older = items.filter((file) => file.name === added.name && file.id !== added.id);
  const question = gettext("Replace the older file of this name?");
  if (older.length > 0 && (await confirmAction(question, added.name, gettext("Replace")))) {
    await Promise.all(older.map((file) => api("DELETE", `${path}/files/${file.id}`)));
  }
}

async function addFiles(files) {
  const status = document.getElementById("uploading");
  const errors = [];
  clearProblem();
  for (const file of files) {
    status.textContent = gettext("Reading…");
    try {
      const address = `/api/attachments?${new URLSearchParams({ name: file.name })}`;
      const uploaded = await (await request(address, { method: "POST", body: file })).json();
      const added = await api("POST", `${path}/files`, { attachment_id: uploaded.id });
      await offerToReplace(added);
    } catch (error) {
      errors.push(error.message);
      showProblem(errors.join(" "));
    }
    await refresh();
  }
  status.textContent = "";
}

document.getElementById("add-files").addEventListener("click", () => picker.click());
picker.addEventListener("change", async () => {
  const files = [...picker.files];
  picker.value = "";
  await addFiles(files);
});
onDrop(addFiles, () => {});

document.querySelector(".project-page").addEventListener("click", async (event) => {
  const { removeFile, name } = event.target.closest("[data-remove-file]")?.dataset ?? {};
  if (removeFile && (await confirmDeletion(gettext("Remove this file from the project?"), name))) {
    await api("DELETE", `${path}/files/${removeFile}`);
    await refresh();
  }
});

document.getElementById("add-note").addEventListener("submit", async (event) => {
  event.preventDefault();
  clearProblem();
  await api("POST", "/notes", { text: event.target.elements.text.value, project: projectId });
  event.target.reset();
  await refresh();
});

document.getElementById("open-deletion").addEventListener("click", () => {
  deletion.returnValue = "";
  deletion.showModal();
});
deletion.addEventListener("close", async () => {
  if (deletion.returnValue === "yes") {
    const choice = deletion.querySelector("form").elements.conversations.value;
    await api("DELETE", `${path}?conversations=${choice}`);
    savedSettings = typedSettings();
    location.assign("/projects");
  }
});
