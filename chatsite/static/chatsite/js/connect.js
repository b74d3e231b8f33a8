// The page that connects a model: shows the fields that a provider needs, lists and tests.

import { jsonLines, request } from "./http.js";

const form = document.getElementById("connect");
const result = document.getElementById("result");
const offered = document.getElementById("offered");

function showResult(kind, text) {
  result.className = kind;
  result.textContent = text;
  result.hidden = !text;
}

function showFields() {
  const choice = form.querySelector("[name=kind]:checked")?.dataset ?? {};
  for (const element of form.querySelectorAll("[data-for]")) {
    element.hidden = !element.dataset.for.split(" ").includes(choice.sort);
  }
  const { base_url: address, key, name, has_tools: hasTools } = form.elements;
  address.value = choice.address ?? "";
  address.placeholder = choice.usualAddress || "http://127.0.0.1:8080/v1";
  name.value = choice.model ?? "";
  hasTools.checked = true;
  key.value = "";
  key.placeholder = choice.sort === "server" ? gettext("Only if the server asks for one") : "";
  if ("hasKey" in choice) {
    key.placeholder = gettext("A key is set. Leave this empty to keep it.");
  }
  offered.replaceChildren();
  showResult("", "");
}

function post(url) {
  return request(url, { method: "POST", body: new FormData(form) });
}

async function listModels() {
  const { items } = await (await post(form.dataset.listUrl)).json();
  offered.replaceChildren(...items.map((name) => new Option(name)));
  form.elements.name.value ||= items[0] ?? "";
  const names = items.slice(0, 30).join(", ") + (items.length > 30 ? ", …" : "");
  showResult("note", names || gettext("The server has no models yet."));
}

async function test() {
  for await (const { type, content } of jsonLines(await post(form.dataset.testUrl))) {
    if (type === "progress") {
      showResult("note", content || gettext("Waiting for an answer…"));
    } else if (type === "text") {
      showResult("success", interpolate(gettext("It works. The model said: %s"), [content]));
    } else {
      showResult("alert", content);
    }
  }
}

async function save() {
  location.assign((await post(form.action)).url);
}

function whileBusy(work) {
  return async (event) => {
    event.preventDefault();
    if (!form.reportValidity()) {
      return;
    }
    const controls = [...form.querySelectorAll("button")];
    controls.forEach((control) => (control.disabled = true));
    showResult("note", gettext("Waiting for an answer…"));
    try {
      await work();
    } catch (error) {
      showResult("alert", error.message);
    } finally {
      controls.forEach((control) => (control.disabled = false));
    }
  };
}

form.querySelector(".choices").addEventListener("change", showFields);
form.addEventListener("submit", whileBusy(save));
document.getElementById("list").addEventListener("click", whileBusy(listModels));
document.getElementById("test").addEventListener("click", whileBusy(test));
showFields();
