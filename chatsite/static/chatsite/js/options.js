// The model picker, the conversation's switches and its instructions.

const picker = document.getElementById("model");
const everySwitch = [...document.querySelectorAll(".switches input[role=switch]")];
const servers = everySwitch.filter((input) => input.name === "tool_servers");
const switches = everySwitch.filter((input) => !servers.includes(input));
const switchNamed = (name) => switches.find((input) => input.name === name);
const dialog = document.getElementById("instructions");
// Its default value is what is stored, and its value what is being typed.
const instructions = dialog.querySelector("textarea");

function chosenServers() {
  return servers.filter((input) => input.checked).map((input) => input.value);
}

export function chosenModel() {
  return picker.selectedOptions[0]?.dataset ?? {};
}

export function chosenOptions() {
  return {
    model: picker.value,
    instructions: instructions.defaultValue,
    tool_servers: chosenServers(),
    ...Object.fromEntries(switches.map((input) => [input.name, input.checked])),
  };
}

export function showOptions(conversation) {
  if ([...picker.options].some((option) => option.value === conversation.model)) {
    picker.value = conversation.model;
  }
  for (const input of switches) {
    input.checked = conversation[input.name];
  }
  for (const input of servers) {
    input.checked = conversation.tool_servers.includes(input.value);
  }
  instructions.defaultValue = conversation.instructions;
  showConsequences();
}

export function onOptionChange(save) {
  picker.addEventListener("change", () => save({ model: picker.value }));
  for (const input of switches) {
    input.addEventListener("change", () => save({ [input.name]: input.checked }));
  }
  for (const input of servers) {
    input.addEventListener("change", () => save({ tool_servers: chosenServers() }));
  }
  dialog.addEventListener("submit", (event) => {
    event.preventDefault();
    instructions.defaultValue = instructions.value.trim();
    // This closes the dialog, and lets the box follow what is stored again.
    instructions.form.reset();
    showConsequences();
    save({ instructions: instructions.defaultValue });
  });
}

function showChip(id, isShown) {
  document.getElementById(id).hidden = !isShown;
}

function showConsequences() {
  const model = chosenModel();
  const webSearch = switchNamed("web_search");
  const isPrivate = switchNamed("private").checked;
  document.getElementById("starter").hidden = !("starter" in model);
  webSearch.disabled = !("webSearch" in model);
  switchNamed("use_memory").disabled = switchNamed("use_search").disabled = isPrivate;
  for (const input of servers) {
    input.disabled = !("tools" in model);
  }
  showChip("web-search-on", !webSearch.disabled && webSearch.checked);
  showChip("private-on", isPrivate);
  showChip("instructions-on", instructions.defaultValue);
  showChip("tools-on", "tools" in model && chosenServers().length);
}

for (const control of [picker, ...everySwitch]) {
  control.addEventListener("change", showConsequences);
}
document.getElementById("open-instructions").addEventListener("click", () => {
  dialog.showModal();
  instructions.focus();
});
dialog.addEventListener("reset", () => dialog.close());
dialog.addEventListener("close", () => document.getElementById("message").focus());
showConsequences();
