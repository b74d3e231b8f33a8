// The offer of recall and learning on an empty chat.

import { api } from "./http.js";

const offer = document.getElementById("offer");

// A new user has tick boxes, and anyone else has two buttons. Each is named after its setting.
function answers(button) {
  if (button.name) {
    return { [button.name]: button.value === "on" };
  }
  const boxes = [...offer.querySelectorAll("[type=checkbox]")];
  return Object.fromEntries(boxes.map((box) => [box.name, box.checked]));
}

offer?.addEventListener("submit", async (event) => {
  event.preventDefault();
  await api("PATCH", "/settings", answers(event.submitter));
  offer.remove();
  document.getElementById("message").focus();
});
