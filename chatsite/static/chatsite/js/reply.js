// Draws the events of a reply that is being written, at most once a frame.

import { parseHtml } from "./http.js";

// Text that has arrived since the last frame was drawn, by the element that it goes in.
const undrawn = new Map();

function draw() {
  for (const [block, { finished, open }] of undrawn) {
    block.before(parseHtml(finished));
    block.replaceChildren(parseHtml(open));
  }
  undrawn.clear();
}

export function addToReply(reply, event) {
  if (event.html) {
    reply.append(parseHtml(event.html));
  }
  if (event.open_html === undefined) {
    return;
  }
  if (undrawn.size === 0) {
    requestAnimationFrame(draw);
  }
  const block = reply.lastElementChild.querySelector(".open-block");
  const finished = (undrawn.get(block)?.finished ?? "") + event.finished_html;
  undrawn.set(block, { finished, open: event.open_html });
}
