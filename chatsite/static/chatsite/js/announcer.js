// Tells a screen reader of a reply block by block, and never word by word.

import { parseHtml } from "./http.js";

const KEPT_FOR_MS = 5000;

const region = document.getElementById("announcer");
// The block that is still being written. It is read out once something else begins.
let open = "";

export function announce(text) {
  if (!text.trim()) {
    return;
  }
  // Where the browser can speak for us, the reply is not in the page a second time.
  if (region.ariaNotify) {
    region.ariaNotify(text);
  } else {
    const said = Object.assign(document.createElement("p"), { textContent: text });
    region.append(said);
    setTimeout(() => said.remove(), KEPT_FOR_MS);
  }
}

function announceBlocks(html) {
  const blocks = parseHtml(html);
  for (const code of blocks.querySelectorAll(".code")) {
    code.replaceWith(` ${gettext("A block of code.")} `);
  }
  announce(blocks.textContent);
}

const ENDINGS = {
  done: () => gettext("The reply is complete."),
  stopped: () => gettext("Stopped."),
};

export function announceEvent(event) {
  if (event.type === "text") {
    if (event.finished_html) {
      announceBlocks(event.finished_html);
    }
    open = event.open_html ?? open;
    return;
  }
  const words = {
    turn_started: () => gettext("Writing a reply."),
    thinking: event.html && (() => gettext("Thinking")),
    tool_call: () => interpolate(gettext("Using the tool %s."), [event.tool_name]),
    approval: () => interpolate(gettext("The tool %s waits for you to allow or deny it."), [event.tool_name]),
    error: event.turn_id && (() => event.content),
    done: ENDINGS[event.status] ?? (() => ""),
  }[event.type];
  if (words) {
    announceBlocks(open);
    open = "";
    announce(words());
  }
}
