// The conversation's options: its model, reply settings, switches and instructions.

import { showChosenModel } from "./model-picker.js";
import {
  chosenReplySettings,
  offerReplySettings,
  onReplySettingChange,
  showReplySettings,
} from "./reply-settings.js";

const picker = document.getElementById("model");
const allSwitches = [...document.querySelectorAll(".switches input[role=switch]")];
const serverSwitches = allSwitches.filter((input) => input.name === "tool_servers");
const optionSwitches = allSwitches.filter((input) => !serverSwitches.includes(input));
const switchNamed = (name) => optionSwitches.find((input) => input.name === name);
const dialog = document.getElementById("instructions");
// The textarea's `defaultValue` holds the stored instructions, and its `value` what is being typed.
const instructions = dialog.querySelector("textarea");

function chosenServers() {
  return serverSwitches.filter((input) => input.checked).map((input) => input.value);
}

// Returns the data attributes of the chosen model, whose keys say what it can do, such as "tools".
export function chosenModel() {
  return picker.selectedOptions[0]?.dataset ?? {};
}

export function chosenOptions() {
  return {
    model: picker.value,
    project: document.getElementById("chat").dataset.project || null,
    ...chosenReplySettings(),
    instructions: instructions.defaultValue,
    tool_servers: chosenServers(),
    ...Object.fromEntries(optionSwitches.map((input) => [input.name, input.checked])),
  };
}

export function showOptions(conversation) {
  if (conversation.model) {
    // The model may have been connected since this page loaded. Showing any other would mislead.
    if (![...picker.options].some((option) => option.value === conversation.model)) {
      picker.add(new Option(conversation.model, conversation.model));
    }
    picker.value = conversation.model;
  }
  showReplySettings(conversation);
  for (const input of optionSwitches) {
    input.checked = conversation[input.name];
  }
  for (const input of serverSwitches) {
    input.checked = conversation.tool_servers.includes(input.value);
  }
  instructions.defaultValue = conversation.instructions;
  updateDependentControls();
}

// Calls `save` with the changed field whenever the user changes an option.
export function onOptionChange(save) {
  picker.addEventListener("change", () => save({ model: picker.value }));
  onReplySettingChange((fields) => {
    offerReplySettings(chosenModel());
    save(fields);
  });
  for (const input of optionSwitches) {
    input.addEventListener("change", () => save({ [input.name]: input.checked }));
  }
  for (const input of serverSwitches) {
    input.addEventListener("change", () => save({ tool_servers: chosenServers() }));
  }
  dialog.addEventListener("submit", (event) => {
    event.preventDefault();
    instructions.defaultValue = instructions.value.trim();
    // Resetting closes the dialog, and makes the textarea follow its `defaultValue` again.
    instructions.form.reset();
    updateDependentControls();
    save({ instructions: instructions.defaultValue });
  });
}

function showChip(id, isShown) {
  document.getElementById(id).hidden = !isShown;
}

// Disables the switches that cannot apply, and shows a chip for each option that is on.
function updateDependentControls() {
  const model = chosenModel();
  const webSearch = switchNamed("web_search");
  const isPrivate = switchNamed("private").checked;
  showChosenModel();
  offerReplySettings(model);
  document.getElementById("starter").hidden = !("starter" in model);
  webSearch.disabled = !("webSearch" in model);
  switchNamed("use_memory").disabled = isPrivate;
  switchNamed("use_search").disabled = isPrivate;
  for (const input of serverSwitches) {
    input.disabled = !("tools" in model);
  }
  showChip("web-search-on", !webSearch.disabled && webSearch.checked);
  showChip("private-on", isPrivate);
  showChip("instructions-on", instructions.defaultValue !== "");
  showChip("tools-on", "tools" in model && chosenServers().length > 0);
}

for (const control of [picker, ...allSwitches]) {
  control.addEventListener("change", updateDependentControls);
}
document.getElementById("open-instructions").addEventListener("click", () => {
  dialog.showModal();
  instructions.focus();
});
dialog.addEventListener("reset", () => dialog.close());
dialog.addEventListener("close", () => document.getElementById("message").focus());
updateDependentControls();
