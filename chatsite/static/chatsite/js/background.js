// Marks the conversations whose reply ended, or waits for approval, while the user was elsewhere.

import { request } from "./http.js";
import { markTab } from "./tab-title.js";

const POLL_MS = 3000;
const MAX_WATCHED = 50;

const page = document.getElementById("chat").dataset;
const list = document.getElementById("conversations");
// This has the ids of the conversations whose latest reply this browser has not yet shown whole.
const WATCHED_KEY = `chatsite:watched:${page.user}`;
// The `status` and `project` of those, and of every conversation that waits, by id.
let states = {};
let timer;

function watched() {
  return JSON.parse(localStorage.getItem(WATCHED_KEY)) ?? [];
}

function watch(ids) {
  localStorage.setItem(WATCHED_KEY, JSON.stringify([...new Set(ids)].slice(-MAX_WATCHED)));
}

function isInView(id) {
  return id === page.conversation && document.visibilityState === "visible";
}

function addMark(link, status) {
  const texts = { running: gettext("Writing a reply."), waiting: gettext("Waits for your approval") };
  const label = texts[status] ?? gettext("Has a new reply");
  const mark = Object.assign(document.createElement("span"), { title: label, ariaLabel: label });
  mark.setAttribute("role", "img");
  mark.className = `mark ${status}`;
  link?.after(mark);
}

function draw() {
  list.querySelectorAll(".mark").forEach((mark) => mark.remove());
  const unseen = Object.entries(states).filter(([id]) => !isInView(id));
  for (const [id, { status, project }] of unseen) {
    // A conversation in a closed project is marked on the project.
    const link = list.querySelector(`a[href="/c/${id}"]`);
    addMark(link ?? list.querySelector(`a[href="/projects/${project}"] > bdi`), status);
  }
  markTab(unseen.some(([, { status }]) => status !== "running"));
}

// Stops watching the open conversation once the user has seen its reply end.
function noteWhatIsSeen() {
  const id = page.conversation;
  if (isInView(id) && states[id] && states[id].status !== "running") {
    delete states[id];
    watch(watched().filter((other) => other !== id));
  }
  draw();
}

async function poll() {
  clearTimeout(timer);
  const asked = watched();
  try {
    const query = new URLSearchParams(asked.map((id) => ["id", id]));
    states = await (await request(`/sidebar/states?${query}`)).json();
  } catch (error) {
    // These marks are no reason to alarm the user. The chat says so itself if the server is away.
    console.debug(error);
    timer = setTimeout(poll, POLL_MS * 5);
    return;
  }
  const running = Object.keys(states).filter((id) => states[id].status === "running");
  // A conversation that was asked about and has no state has been deleted.
  watch([...watched().filter((id) => id in states || !asked.includes(id)), ...running]);
  noteWhatIsSeen();
  if (running.length > 0) {
    timer = setTimeout(poll, POLL_MS);
  }
}

// The chat calls this when a turn of the open conversation starts, ends or waits.
export function noteTurn(status) {
  const id = page.conversation;
  if (status === "running") {
    watch([...watched(), id]);
  }
  if (watched().includes(id)) {
    states[id] = { status, project: page.project };
    noteWhatIsSeen();
  }
}

list.addEventListener("drawn", draw);
document.addEventListener("visibilitychange", () => {
  if (document.visibilityState === "visible") {
    poll();
  }
});
addEventListener("storage", (event) => {
  if (event.key === WATCHED_KEY) {
    poll();
  }
});
poll();
