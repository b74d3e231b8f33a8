// Keeps the status of search by meaning up to date on its settings tab.

import { fetchHtml } from "./http.js";

const POLL_MS = 1500;

const status = document.getElementById("meaning-status");
const problem = document.getElementById("problem");

// Replaces only the parts that have changed, so that a button keeps the focus.
function show(fresh) {
  const parts = [...fresh.children];
  if (parts.length !== status.children.length) {
    status.replaceChildren(fresh);
    return;
  }
  parts.forEach((part, index) => {
    if (!part.isEqualNode(status.children[index])) {
      status.children[index].replaceWith(part);
    }
  });
}

async function refresh() {
  try {
    if (!document.hidden) {
      show(await fetchHtml("/settings/search/status"));
      problem.hidden = true;
    }
  } catch (error) {
    problem.textContent = error.message;
    problem.hidden = false;
  }
  setTimeout(refresh, POLL_MS);
}

setTimeout(refresh, POLL_MS);
