// Uploads an export in pieces, and shows how its import is going.

import { api, request } from "./http.js";

const PIECE_BYTES = 4 * 2 ** 20;
const ATTEMPTS = 4;
const POLL_MS = 700;
const OPEN_STATES = ["uploading", "queued", "running"];
const EXPORT_KEYS = /"(mapping|current_node|chat_messages|childrenIds|logical_files|export_url)"\s*:|"chatsite\.(conv|mem)/;

const list = document.getElementById("imports");
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// A guess from its start, for a page on which other files are attached instead.
export async function looksLikeExport(file) {
  const start = (await file.slice(0, 2 ** 18).text()).replaceAll("\0", "");
  if (start.startsWith("PK")) {
    // Office documents are zips too.
    return !/\.(docx|xlsx|pptx|od[tsp]|epub)$/i.test(file.name);
  }
  return /^\W{0,8}[[{]/.test(start.trimStart()) && EXPORT_KEYS.test(start);
}

function stateOf({ state, done, total }) {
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
  item.querySelector(".state").textContent = stateOf(job);
  item.querySelector(".report").textContent = job.report;
  item.querySelector("button").hidden = !isOpen;
  Object.assign(item.querySelector("progress"), { value: job.done / (job.total || 1), hidden: !isOpen });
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

// A lost connection or a restart should not cost a long upload.
async function patiently(attempt) {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (error.status < 500 || failures === ATTEMPTS) {
        throw error;
      }
      await pause(1000 * 2 ** failures);
    }
  }
}

async function upload(item, job, file) {
  const warn = (event) => event.preventDefault();
  addEventListener("beforeunload", warn);
  try {
    while (job.state === "uploading" && !item.matches(".cancelled")) {
      const body = file.slice(job.done, job.done + PIECE_BYTES);
      const address = `/api/imports/${job.id}/bytes?offset=${job.done}`;
      job = await (await patiently(() => request(address, { method: "PUT", body }))).json();
      show(item, job);
    }
  } catch (error) {
    // It was cancelled, or the answer to the last piece was lost. Following it shows which.
    if (error.status !== 409) {
      throw error;
    }
  } finally {
    removeEventListener("beforeunload", warn);
  }
}

async function follow(item, id) {
  let job;
  do {
    await pause(POLL_MS);
    job = await patiently(() => api("GET", `/imports/${id}`));
    show(item, job);
  } while (OPEN_STATES.includes(job.state));
}

// Resolves once the import has ended, however it did.
export async function importFile(file) {
  let item;
  try {
    if (!file.size) {
      throw new Error(gettext("The file is empty."));
    }
    const job = await api("POST", "/imports", { name: file.name, size: file.size });
    item = addItem(job);
    await upload(item, job, file);
    await follow(item, job.id);
  } catch (error) {
    const failed = { name: file.name, state: "failed", done: 0, report: error.message };
    show(item ?? addItem(failed), failed);
  }
}

export async function showEarlierImports(count) {
  for (const job of (await api("GET", "/imports")).items.slice(0, count).reverse()) {
    const item = addItem(job);
    if (["queued", "running"].includes(job.state)) {
      follow(item, job.id);
    }
  }
}
