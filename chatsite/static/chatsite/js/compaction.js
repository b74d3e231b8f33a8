// Starts a compaction, and shows its progress and outcome above the message box.

import { chooseModel, confirmCost } from "./compaction-dialog.js";
import { clearProblem } from "./problems.js";

const SHOWN_FOR_MS = 8000;

const status = document.getElementById("status");
const stopButton = status.querySelector("button");
let hideTimer;
// Progress comes over the socket, so its last event can arrive after the HTTP response. The outcome
// is kept here so that this event does not erase it.
let outcome = "";

function show(text, inProgress) {
  clearTimeout(hideTimer);
  status.firstElementChild.textContent = text;
  status.hidden = !text;
  stopButton.hidden = !inProgress;
  if (!inProgress) {
    hideTimer = setTimeout(hide, SHOWN_FOR_MS);
  }
}

function hide() {
  status.hidden = true;
  outcome = "";
}

function describeResult(result) {
  if (result.nothing_to_gain) {
    return gettext("There was nothing to gain: a summary would be no shorter than those turns.");
  }
  if (!result.turns_folded) {
    return gettext("There was nothing more to compact.");
  }
  const counts = {
    before: result.tokens_before.toLocaleString(),
    after: result.tokens_after.toLocaleString(),
  };
  return interpolate(gettext("Compacted from %(before)s tokens to %(after)s."), counts, true);
}

function fetchEstimate(conversation, query) {
  return conversation.api("GET", `/compact/estimate?${new URLSearchParams(query)}`);
}

// A long compaction would outlast the request, so its outcome comes over the socket instead.
async function start(conversation, path, fields, estimate) {
  outcome = "";
  const result = await conversation.api("POST", path, { ...fields, wait: !estimate.is_long });
  if (!result.started) {
    outcome = describeResult(result);
    show(outcome, false);
  }
}

// Posts to one of the conversation's routes that compact, and shows the outcome. If there is a long
// history to read, the user is shown the cost first.
export async function compact(conversation, path, fields = {}) {
  clearProblem();
  const redo = path.match(/^\/summaries\/(\d+)\/redo$/)?.[1];
  const estimate = await fetchEstimate(conversation, redo ? { redo } : fields);
  if (!estimate.is_long || (await confirmCost(estimate))) {
    await start(conversation, path, fields, estimate);
  }
}

async function redoWithChosenModel(conversation) {
  const summary = document.querySelector(".summary.current");
  const redo = summary.dataset.summary;
  const choice = await chooseModel(
    (model) => fetchEstimate(conversation, { redo, model }),
    summary.hasAttribute("data-edited"),
  );
  if (choice) {
    await start(conversation, `/summaries/${redo}/redo`, { model: choice.model }, choice.estimate);
  }
}

export function showCompactions(conversation) {
  stopButton.addEventListener("click", () => conversation.api("POST", "/stop"));
  document.getElementById("transcript").addEventListener("click", async (event) => {
    if (event.target.closest("[data-choose-summary-model]")) {
      clearProblem();
      await redoWithChosenModel(conversation);
    }
  });
  conversation.addEventListener("compacting", ({ detail: progress }) => {
    const wasInProgress = !stopButton.hidden;
    if (progress) {
      show(progress, true);
    } else if (wasInProgress) {
      show(outcome, false);
    }
  });
}
