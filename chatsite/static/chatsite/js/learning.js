// The panel that shows how learning is going, and offers to learn from the user's history.

import { api, parseHtml, request } from "./http.js";
import { clearProblem } from "./problems.js";

const POLL_MS = 2000;

const panel = document.getElementById("learning");
let pollTimer;
let shownHtml;
let isActing = false;
// How many conversations the estimate on show covers.
let estimated;

// Fetches the panel again. It is redrawn only if it has changed, so an estimate stays on show.
export async function refreshLearning() {
  try {
    const html = await (await request("/memory/learning")).text();
    if (html !== shownHtml) {
      shownHtml = html;
      redraw(parseHtml(html));
      document.dispatchEvent(new Event("memory-changed"));
    }
  } finally {
    pollWhileReading();
  }
}

function redraw(fresh) {
  const focusedId = panel.contains(document.activeElement) ? document.activeElement.id : null;
  if (panel.querySelector("details[open]")) {
    fresh.querySelector("details")?.setAttribute("open", "");
  }
  panel.replaceChildren(fresh);
  if (focusedId !== null) {
    const same = focusedId ? document.getElementById(focusedId) : null;
    (same ?? [...panel.querySelectorAll("button:not([hidden])")].at(-1)).focus();
  }
}

function pollWhileReading() {
  clearTimeout(pollTimer);
  if (panel.querySelector("[data-under-way], progress")) {
    pollTimer = setTimeout(refreshLearning, POLL_MS);
  }
}

function describeCost(cost) {
  if (cost === null) {
    return gettext("The cost is not known, because the model has no price.");
  }
  if (Number(cost) === 0) {
    return gettext("No charge is expected.");
  }
  const dollars = Math.max(Number(cost), 0.01).toFixed(2);
  return interpolate(gettext("That would cost about %s."), [`\u2066$${dollars}\u2069`]);
}

// Returns the estimate as paragraphs of text.
function describeForecast(forecast) {
  const skipped = Object.entries(forecast.skipped).map(([reason, count]) => {
    const sentence = ngettext(
      "One conversation would be skipped.",
      "%s conversations would be skipped.",
      count,
    );
    return `${interpolate(sentence, [count])} ${reason}`;
  });
  if (forecast.conversations === 0) {
    return [gettext("There is nothing that can be read."), ...skipped];
  }
  const reading = interpolate(
    ngettext(
      "Your messages in one conversation would be read by %(models)s, using about %(tokens)s tokens.",
      "Your messages in %(count)s conversations would be read by %(models)s, using about %(tokens)s tokens.",
      forecast.conversations,
    ),
    {
      models: `\u2068${forecast.models.join(", ")}\u2069`,
      count: forecast.conversations.toLocaleString("en"),
      tokens: (forecast.input_tokens + forecast.output_tokens).toLocaleString("en"),
    },
    true,
  );
  return [`${reading} ${describeCost(forecast.cost)}`, ...skipped];
}

function showForecast(paragraphs, { canStart }) {
  const box = document.getElementById("forecast");
  // Another tab may have started on the history meanwhile.
  if (!box) {
    return;
  }
  const elements = paragraphs.map((textContent) =>
    Object.assign(document.createElement("p"), { textContent }),
  );
  box.querySelector("[role=status]").replaceChildren(...elements);
  box.querySelector("button").hidden = !canStart;
  box.hidden = paragraphs.length === 0;
}

async function estimate() {
  await refreshLearning();
  showForecast([gettext("Estimating… A long history can take a minute.")], { canStart: false });
  try {
    const forecast = await api("GET", "/learning/history");
    const skipped = Object.values(forecast.skipped);
    estimated = skipped.reduce((sum, count) => sum + count, forecast.conversations);
    showForecast(describeForecast(forecast), { canStart: forecast.conversations > 0 });
  } catch (error) {
    showForecast([], { canStart: false });
    throw error;
  }
}

async function change(method, path, fields) {
  await api(method, path, fields);
  await refreshLearning();
}

// The handler for each button, by its `data-action`.
const ACTIONS = {
  "turn-on": () => change("PATCH", "/settings", { learn: true }),
  "turn-off": async () => {
    await api("DELETE", "/learning/history");
    await change("PATCH", "/settings", { learn: false });
  },
  estimate,
  "turn-on-and-estimate": async () => {
    await api("PATCH", "/settings", { learn: true });
    await estimate();
  },
  start: () => change("POST", `/learning/history?estimated=${estimated}`),
  stop: () => change("DELETE", "/learning/history"),
  retry: () => change("POST", "/learning/retry"),
};

panel.addEventListener("click", async (event) => {
  const action = ACTIONS[event.target.closest("button")?.dataset.action];
  // The second click of a double click would land on the button that undoes the first.
  if (!action || isActing || event.detail > 1) {
    return;
  }
  clearProblem();
  isActing = true;
  panel.classList.add("busy");
  try {
    await action();
  } finally {
    isActing = false;
    panel.classList.remove("busy");
  }
});

pollWhileReading();
