// Uploads an export in pieces, and shows how its import is going.

import { api, request } from "./http.js";

const PIECE_BYTES = 4 * 2 ** 20;
const MAX_ATTEMPTS = 4;
const POLL_MS = 700;
// An import in one of these states has not ended, and can be cancelled.
const OPEN_STATES = ["uploading", "queued", "running"];
// This matches JSON keys that are typical of the exports that Chatsite can import.
const EXPORT_KEYS =
  /"(mapping|current_node|chat_messages|childrenIds|logical_files|export_url)"\s*:|"chatsite\.(conv|mem)/;

const list = document.getElementById("imports");
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Guesses from the start of a file whether it is an export. The chat page uses this to choose
// between importing a dropped file and attaching it.
export async function looksLikeExport(file) {
  // Removing the zero bytes makes the ASCII in a UTF-16 file readable.
  const start = (await file.slice(0, 2 ** 18).text()).replaceAll("\0", "");
  if (start.startsWith("PK")) {
    // "PK" starts a zip. Office documents and e-books are zips too, but are not exports.
    return !/\.(do[ct][xm]|xl[st][xmb]|p[po][ts][xm]|o[dt][tsp]|epub)$/i.test(file.name);
  }
  // The file must start like JSON, perhaps after a byte order mark.
  return /^\W{0,8}[[{]/.test(start.trimStart()) && EXPORT_KEYS.test(start);
}

function describeState({ state, done, total }) {
  const percent = ` ${Math.floor((100 * done) / (total || 1))}%`;
  return {
    uploading: gettext("Uploading…") + percent,
    queued: gettext("Waiting…"),
    running: gettext("Importing…") + percent,
    done: gettext("Done"),
    failed: gettext("Failed"),
    cancelled: gettext("Cancelled"),
  }[state];
}

function show(item, job) {
  const isOpen = OPEN_STATES.includes(job.state);
  item.className = job.state;
  item.querySelector(".name").textContent = job.name;
  item.querySelector(".state").textContent = describeState(job);
  item.querySelector(".report").textContent = job.report;
  item.querySelector("button").hidden = !isOpen;
  Object.assign(item.querySelector("progress"), {
    value: job.done / (job.total || 1),
    hidden: !isOpen,
  });
}

function addItem(job) {
  const item = document.getElementById("import").content.firstElementChild.cloneNode(true);
  item.querySelector("button").addEventListener("click", async () => {
    show(item, await api("DELETE", `/imports/${job.id}`));
  });
  show(item, job);
  list.prepend(item);
  return item;
}

// Retries after a network or server error, so that a restart does not ruin a long upload.
async function withRetries(attempt) {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (error.status < 500 || failures === MAX_ATTEMPTS) {
        throw error;
      }
      await pause(1000 * 2 ** failures);
    }
  }
}

async function upload(item, job, file) {
  const warnBeforeLeaving = (event) => event.preventDefault();
  addEventListener("beforeunload", warnBeforeLeaving);
  try {
    while (job.state === "uploading" && !item.matches(".cancelled")) {
      const body = file.slice(job.done, job.done + PIECE_BYTES);
      const address = `/api/imports/${job.id}/bytes?offset=${job.done}`;
      const response = await withRetries(() => request(address, { method: "PUT", body }));
      job = await response.json();
      show(item, job);
    }
  } catch (error) {
    // A 409 means that the import was cancelled, or that the response to the last piece was lost.
    // Polling the import afterwards shows which.
    if (error.status !== 409) {
      throw error;
    }
  } finally {
    removeEventListener("beforeunload", warnBeforeLeaving);
  }
}

async function pollUntilEnded(item, id) {
  let job;
  do {
    await pause(POLL_MS);
    job = await withRetries(() => api("GET", `/imports/${id}`));
    show(item, job);
  } while (OPEN_STATES.includes(job.state));
}

// Uploads and imports a file. Resolves when the import ends, and shows a failure in the list
// instead of rejecting.
export async function importFile(file) {
  let item;
  try {
    if (!file.size) {
      throw new Error(gettext("The file is empty."));
    }
    const job = await api("POST", "/imports", { name: file.name, size: file.size });
    item = addItem(job);
    await upload(item, job, file);
    await pollUntilEnded(item, job.id);
  } catch (error) {
    const failed = { name: file.name, state: "failed", done: 0, report: error.message };
    show(item ?? addItem(failed), failed);
  }
}

// Lists the latest imports. `onEnded` is called whenever one that was still going on has ended.
export async function showEarlierImports(count, onEnded) {
  const { items } = await api("GET", "/imports");
  for (const job of items.slice(0, count).reverse()) {
    const item = addItem(job);
    if (["queued", "running"].includes(job.state)) {
      pollUntilEnded(item, job.id).then(onEnded);
    }
  }
}
