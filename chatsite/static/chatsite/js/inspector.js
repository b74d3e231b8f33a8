// The inspector dialog, which shows a request to the model part by part.

import { compact } from "./compaction.js";
import { fetchHtml, parseHtml } from "./http.js";
import { inspectDraft } from "./next-request.js";

const dialog = document.getElementById("inspector");
const problem = dialog.querySelector(".alert");

// Shows the request that was sent for this turn, or the next request if no turn is given.
export async function inspect(conversation, turnId) {
  const contents = turnId
    ? await fetchHtml(`/c/${conversation.id}/request/${turnId}`)
    : parseHtml((await inspectDraft(conversation, "inspector")).html);
  dialog.querySelector("h2").textContent = turnId
    ? gettext("What was sent")
    : gettext("The next request");
  dialog.querySelector(".contents").replaceChildren(contents);
  problem.hidden = true;
  if (!dialog.open) {
    dialog.showModal();
  }
}

async function setBudget(conversation, form) {
  try {
    await conversation.api("PATCH", "", {
      context_tokens: form.elements.tokens.valueAsNumber || null,
    });
    await inspect(conversation);
  } catch (error) {
    problem.textContent = error.message;
    problem.hidden = false;
  }
}

export function enableInspectorControls(conversation) {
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
