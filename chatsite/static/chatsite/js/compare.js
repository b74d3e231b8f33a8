// The dialog that runs one message in several variants, side by side.

import { announce } from "./announcer.js";
import { timeZone } from "./connection.js";
import { fetchHtml, jsonLines, parseHtml, request } from "./http.js";
import { inspect } from "./inspector.js";
import { chosenOptions } from "./options.js";
import { addToReply } from "./streaming-reply.js";

const POLL_MS = 700;

const dialog = document.getElementById("compare");
const form = document.getElementById("variants");
const choices = form.querySelector(".variant-choices");
const columns = dialog.querySelector(".columns");
const problem = dialog.querySelector(".alert");
const stopButton = document.getElementById("stop-comparing");
const reminder = document.getElementById("comparing");
// The turn whose message the form will compare.
let turnId;
// True from pressing Run until the comparison is shown or refused.
let isStarting = false;
// The comparison in the columns. It is live while this page is receiving its events.
let shown = { id: null, isLive: false };

// Adds the controls for one variant to the form, and returns their fieldset.
function addChoice(variant) {
  const choice = document
    .getElementById("variant-choice")
    .content.firstElementChild.cloneNode(true);
  choice.elements.model.value = variant.model;
  for (const box of choice.querySelectorAll("input")) {
    box.checked = variant[box.name];
  }
  choice.querySelector("button").addEventListener("click", () => choice.remove());
  choices.append(choice);
  return choice;
}

function variantOf(choice) {
  const boxes = [...choice.querySelectorAll("input")].map((box) => [box.name, box.checked]);
  return { model: choice.elements.model.value, ...Object.fromEntries(boxes) };
}

function openDialog({ withForm }) {
  form.hidden = !withForm;
  problem.hidden = true;
  if (!dialog.open) {
    dialog.showModal();
  }
}

// Fills the form with the conversation's own options, and with a variant that differs from them:
// in its model, or in its use of memory if there is no other model.
function addDefaultChoices() {
  const { model, send_tool_history, use_memory, use_search } = chosenOptions();
  const current = {
    model,
    tool_history: send_tool_history,
    summary: true,
    recall: use_search,
    memory: use_memory,
  };
  const firstChoice = addChoice(current);
  // The starter model is never the suggestion, since using it starts a large download.
  const otherModel = [...firstChoice.elements.model.options].find(
    (option) => option.value !== model && !("starter" in option.dataset),
  );
  if (otherModel) {
    addChoice({ ...current, model: otherModel.value });
  } else {
    addChoice({ ...current, memory: !use_memory });
  }
}

// Opens the form that starts a comparison of this turn.
export function offerComparison(id) {
  turnId = id;
  if (!choices.childElementCount) {
    addDefaultChoices();
  }
  shown = { id: null };
  columns.replaceChildren();
  stopButton.hidden = true;
  openDialog({ withForm: true });
}

function isRunning() {
  return Boolean(columns.querySelector("[data-status=running]"));
}

function updateButtons() {
  stopButton.hidden = !isRunning();
  for (const button of columns.querySelectorAll("[data-pick]")) {
    button.disabled = isRunning();
  }
}

async function load(conversation, comparison) {
  const loaded = await fetchHtml(`/c/${conversation.id}/comparison/${comparison.id}`);
  if (comparison === shown) {
    columns.replaceChildren(loaded);
    updateButtons();
  }
}

// Shows an existing comparison. If it is running and this page is not receiving its events, as
// after a reload, the server is polled for what has been stored.
export async function showComparison(conversation, id) {
  openDialog({ withForm: false });
  if (shown.isLive && shown.id === Number(id)) {
    return;
  }
  const comparison = { id: Number(id) };
  shown = comparison;
  await load(conversation, comparison);
  while (comparison === shown && dialog.open && isRunning()) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    await load(conversation, comparison);
  }
}

function applyEvent(event) {
  const body = columns.querySelector(`[data-turn="${event.turn_id}"] .variant-body`);
  const replacesBody = ["turn_started", "turn_revised"].includes(event.type);
  if (replacesBody || (event.type === "done" && event.html)) {
    body.replaceWith(parseHtml(event.html));
    updateButtons();
  } else if (event.type === "progress") {
    body.querySelector(".progress").textContent = event.content;
  } else if (["text", "thinking", "tool_call", "tool_result"].includes(event.type)) {
    addToReply(body.querySelector(".reply"), event);
  }
}

// Starts the comparison and streams its events into the columns. Polls if the stream breaks.
async function run(conversation) {
  const body = JSON.stringify({
    variants: [...choices.children].map(variantOf),
    time_zone: timeZone(),
  });
  const address = `/api/conversations/${conversation.id}/turns/${turnId}/compare?html=true`;
  const comparison = { isLive: true };
  isStarting = true;
  try {
    const response = await request(address, { method: "POST", body });
    shown = comparison;
    for await (const event of jsonLines(response)) {
      if (event.type === "comparison") {
        comparison.id = event.id;
        await load(conversation, comparison);
        openDialog({ withForm: false });
        isStarting = false;
        stopButton.focus();
      } else if (comparison === shown) {
        applyEvent(event);
      }
    }
    announce(gettext("The comparison is complete."));
  } finally {
    comparison.isLive = false;
    isStarting = false;
    if (comparison === shown && dialog.open && isRunning()) {
      await showComparison(conversation, comparison.id);
    }
  }
}

async function handleButton(conversation, button) {
  const variantId = Number(button.closest(".variant")?.dataset.turn);
  if (button.matches("[data-pick]")) {
    await conversation.api("PUT", "/head", { turn_id: variantId });
    if (button.dataset.pick) {
      await conversation.api("PATCH", "", { model: button.dataset.pick });
    }
    dialog.close();
    conversation.catchUp();
    document.getElementById("message").focus();
  } else if (button.matches("[data-inspect]")) {
    await inspect(conversation, variantId);
  } else if (button === stopButton) {
    await conversation.api("POST", "/stop");
  } else if (button.id === "add-variant") {
    addChoice(variantOf(choices.lastElementChild)).elements.model.focus();
  }
}

// Errors are shown inside the dialog, because it covers the page's own error box.
function showError(error) {
  problem.textContent = error.message;
  problem.hidden = false;
}

export function enableComparing(conversation) {
  let runningId;
  conversation.addEventListener("comparing", ({ detail: id }) => {
    runningId = id;
    reminder.hidden = !id;
  });
  reminder
    .querySelector("button")
    .addEventListener("click", () => showComparison(conversation, runningId));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // The second click of a double click would be refused, and show an error.
    if (!isStarting) {
      run(conversation).catch(showError);
    }
  });
  dialog.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (button) {
      handleButton(conversation, button).catch(showError);
    }
  });
}
