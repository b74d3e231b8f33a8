// The model picker and the conversation's switches.

const picker = document.getElementById("model");
const switches = [...document.querySelectorAll(".switches input[role=switch]")];
const switchNamed = (name) => switches.find((input) => input.name === name);
const webSearch = switchNamed("web_search");

export function chosenOptions() {
  return { model: picker.value, ...Object.fromEntries(switches.map((input) => [input.name, input.checked])) };
}

export function showOptions(conversation) {
  if ([...picker.options].some((option) => option.value === conversation.model)) {
    picker.value = conversation.model;
  }
  for (const input of switches) {
    input.checked = conversation[input.name];
  }
  showConsequences();
}

export function onOptionChange(save) {
  picker.addEventListener("change", () => save({ model: picker.value }));
  for (const input of switches) {
    input.addEventListener("change", () => save({ [input.name]: input.checked }));
  }
}

function showConsequences() {
  const model = picker.selectedOptions[0]?.dataset ?? {};
  document.getElementById("starter").hidden = !("starter" in model);
  webSearch.disabled = !("webSearch" in model);
  document.getElementById("web-search-on").hidden = webSearch.disabled || !webSearch.checked;
  const isPrivate = switchNamed("private").checked;
  switchNamed("use_memory").disabled = switchNamed("use_search").disabled = isPrivate;
  document.getElementById("private-on").hidden = !isPrivate;
}

for (const control of [picker, ...switches]) {
  control.addEventListener("change", showConsequences);
}
showConsequences();
