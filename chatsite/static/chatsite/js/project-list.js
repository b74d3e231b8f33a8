// The entry point of the list of projects.

import "./shell.js";
import { api } from "./http.js";

const form = document.getElementById("new-project");

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = form.querySelector("button");
  button.disabled = true;
  try {
    const project = await api("POST", "/projects", { name: form.elements.name.value });
    // The user may have come from a conversation's Move dialog.
    const movedIds = new URLSearchParams(location.search).getAll("move");
    for (const movedId of movedIds.filter((id) => /^[0-9a-f-]{36}$/.test(id))) {
      await api("PATCH", `/conversations/${movedId}`, { project: project.id });
    }
    location.assign(`/projects/${project.id}`);
  } catch (error) {
    button.disabled = false;
    throw error;
  }
});

// The browser's Back button may bring the page back as it was left.
addEventListener("pageshow", () => {
  form.querySelector("button").disabled = false;
});
