// The meter by the message box, and the dialog that shows a request part by part.

import { compact } from "./compaction.js";
import { fetchHtml } from "./http.js";

// It travels in the address.
const LONGEST_DRAFT = 600;
const FULL_AT_PERCENT = 80;

const meter = document.getElementById("meter");
const dialog = document.getElementById("inspector");
const problem = dialog.querySelector(".alert");
let latestReading;

// With no turn, it shows the next request.
export async function inspect(conversation, turnId) {
  // The draft decides which passages and notes are picked.
  const draft = new URLSearchParams({ message: document.getElementById("message").value.slice(0, LONGEST_DRAFT) });
  const contents = await fetchHtml(`/c/${conversation.id}/request${turnId ? `/${turnId}` : `?${draft}`}`);
  dialog.querySelector("h2").textContent = turnId ? gettext("What was sent") : gettext("The next request");
  dialog.querySelector(".contents").replaceChildren(contents);
  problem.hidden = true;
  if (!dialog.open) {
    dialog.showModal();
  }
}

async function readMeter(conversation) {
  const reading = conversation.api("GET", "/context?texts=false");
  latestReading = reading;
  let context;
  try {
    context = await reading;
  } catch (error) {
    // The cause is a missing model or server, which the picker and the next turn both say.
    console.warn(error);
    meter.hidden = true;
  }
  if (context && reading === latestReading) {
    showReading(context);
  }
}

function showReading(context) {
  const percent = Math.round((100 * context.tokens) / context.budget);
  meter.querySelector("circle + circle").setAttribute("stroke-dasharray", `${percent} 100`);
  meter.querySelector(".share").textContent = `${percent}%`;
  meter.classList.toggle("full", percent >= FULL_AT_PERCENT);
  meter.hidden = false;
  const atStake = interpolate(gettext("Now %s tokens."), [context.tool_history_tokens.toLocaleString()]);
  document.getElementById("at-stake").textContent = atStake;
  document.getElementById("assumed-window").hidden = !context.window_is_assumed;
}

async function setBudget(conversation, form) {
  try {
    await conversation.api("PATCH", "", { context_tokens: form.elements.tokens.valueAsNumber || null });
    await inspect(conversation);
  } catch (error) {
    problem.textContent = error.message;
    problem.hidden = false;
  }
}

export function enableMeter(conversation) {
  // Also dispatched with each snapshot, and so after every change.
  conversation.addEventListener("running", ({ detail: isRunning }) => isRunning || readMeter(conversation));
  meter.addEventListener("click", () => inspect(conversation));
  dialog.addEventListener("submit", (event) => {
    if (event.target.id === "budget") {
      event.preventDefault();
      setBudget(conversation, event.target);
    }
  });
  dialog.addEventListener("click", async (event) => {
    if (event.target.id === "compact") {
      dialog.close();
      await compact(conversation, "/compact");
    }
  });
}
