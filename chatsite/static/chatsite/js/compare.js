// The dialog that runs one message in several variants, side by side.

import { announce } from "./announcer.js";
import { timeZone } from "./connection.js";
import { fetchHtml, jsonLines, parseHtml, request } from "./http.js";
import { inspect } from "./inspector.js";
import { chosenOptions } from "./options.js";
import { addToReply } from "./reply.js";

const POLL_MS = 700;

const dialog = document.getElementById("compare");
const form = document.getElementById("variants");
const choices = form.querySelector(".variant-choices");
const columns = dialog.querySelector(".columns");
const problem = dialog.querySelector(".alert");
const stopButton = document.getElementById("stop-comparing");
const reminder = document.getElementById("comparing");
let turnId;
// The comparison in the columns, and whether this page is getting its events.
let shown = { id: null, isLive: false };

function addChoice(variant) {
  const choice = document.getElementById("variant-choice").content.firstElementChild.cloneNode(true);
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

function open(withForm) {
  form.hidden = !withForm;
  problem.hidden = true;
  if (!dialog.open) {
    dialog.showModal();
  }
}

export function offerComparison(id) {
  turnId = id;
  if (!choices.childElementCount) {
    const { model, send_tool_history, use_memory, use_search } = chosenOptions();
    const usual = { model, tool_history: send_tool_history, summary: true, recall: use_search, memory: use_memory };
    const other = [...addChoice(usual).elements.model.options].find((option) => option.value !== model);
    addChoice(other ? { ...usual, model: other.value } : { ...usual, memory: !use_memory });
  }
  shown = { id: null };
  columns.replaceChildren();
  stopButton.hidden = true;
  open(true);
}

function isRunning() {
  return Boolean(columns.querySelector("[data-status=running]"));
}

function showWhetherRunning() {
  stopButton.hidden = !isRunning();
  for (const button of columns.querySelectorAll("[data-pick]")) {
    button.disabled = isRunning();
  }
}

async function load(conversation, comparison) {
  const loaded = await fetchHtml(`/c/${conversation.id}/comparison/${comparison.id}`);
  if (comparison === shown) {
    columns.replaceChildren(loaded);
    showWhetherRunning();
  }
}

// Without its events, as after a reload, it is followed by what has been stored.
export async function showComparison(conversation, id) {
  open(false);
  if (shown.isLive && shown.id === Number(id)) {
    return;
  }
  const comparison = (shown = { id: Number(id) });
  await load(conversation, comparison);
  while (comparison === shown && dialog.open && isRunning()) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    await load(conversation, comparison);
  }
}

function apply(event) {
  const body = columns.querySelector(`[data-turn="${event.turn_id}"] .variant-body`);
  if (event.type === "turn_started" || (event.type === "done" && event.html)) {
    body.replaceWith(parseHtml(event.html));
    showWhetherRunning();
  } else if (event.type === "progress") {
    body.querySelector(".progress").textContent = event.content;
  } else if (["text", "thinking", "tool_call", "tool_result"].includes(event.type)) {
    addToReply(body.querySelector(".reply"), event);
  }
}

async function run(conversation) {
  const body = JSON.stringify({ variants: [...choices.children].map(variantOf), time_zone: timeZone() });
  const address = `/api/conversations/${conversation.id}/turns/${turnId}/compare?html=true`;
  const response = await request(address, { method: "POST", body });
  const comparison = (shown = { isLive: true });
  try {
    for await (const event of jsonLines(response)) {
      if (event.type === "comparison") {
        comparison.id = event.id;
        await load(conversation, comparison);
        open(false);
        stopButton.focus();
      } else if (comparison === shown) {
        apply(event);
      }
    }
    announce(gettext("The comparison is complete."));
  } finally {
    comparison.isLive = false;
    if (comparison === shown && dialog.open && isRunning()) {
      await showComparison(conversation, comparison.id);
    }
  }
}

async function act(conversation, button) {
  const variantId = Number(button.closest(".variant")?.dataset.turn);
  if (button.matches("[data-pick]")) {
    await conversation.api("PUT", "/head", { turn_id: variantId });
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

// The page's own place for problems is behind the dialog.
function showFailure(error) {
  problem.textContent = error.message;
  problem.hidden = false;
}

export function enableComparing(conversation) {
  let runningId;
  conversation.addEventListener("comparing", ({ detail: id }) => {
    runningId = id;
    reminder.hidden = !id;
  });
  reminder.querySelector("button").addEventListener("click", () => showComparison(conversation, runningId));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    run(conversation).catch(showFailure);
  });
  dialog.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (button) {
      act(conversation, button).catch(showFailure);
    }
  });
}
