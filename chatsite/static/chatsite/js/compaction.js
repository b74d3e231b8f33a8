// Asks for a compaction, and shows how one is going above the message box.

const SHOWN_FOR_MS = 8000;

const status = document.getElementById("status");
const stopButton = status.querySelector("button");
let hiding;

function show(text, inProgress) {
  clearTimeout(hiding);
  status.firstElementChild.textContent = text;
  status.hidden = !text;
  stopButton.hidden = !inProgress;
  if (!inProgress) {
    hiding = setTimeout(() => (status.hidden = true), SHOWN_FOR_MS);
  }
}

export async function compact(conversation, path, fields) {
  const result = await conversation.api("POST", path, fields);
  const counts = { before: result.tokens_before.toLocaleString(), after: result.tokens_after.toLocaleString() };
  const done = interpolate(gettext("Compacted from %(before)s tokens to %(after)s."), counts, true);
  const inVain = result.tokens_after >= result.tokens_before ? gettext("Those turns were too short to gain from it.") : "";
  show(result.turns_folded ? `${done} ${inVain}`.trim() : gettext("There was nothing more to fold."), false);
}

export function showCompactions(conversation) {
  stopButton.addEventListener("click", () => conversation.api("POST", "/stop"));
  conversation.addEventListener("compacting", ({ detail: progress }) => {
    // The end of the progress must not wipe out the result.
    if (progress || !stopButton.hidden) {
      show(progress, Boolean(progress));
    }
  });
}
