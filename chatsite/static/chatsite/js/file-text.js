// The dialog that shows the text that was read from an attached file.

import { fetchHtml } from "./http.js";

const dialog = document.getElementById("file-text");
const contents = dialog.querySelector(".contents");

async function open(button) {
  const { showText, name } = button.dataset;
  contents.replaceChildren(await fetchHtml(`/files/${showText}/text`));
  dialog.querySelector("h2 bdi").textContent = name;
  if (!dialog.open) {
    dialog.showModal();
  }
}

async function showMore(button) {
  button.disabled = true;
  try {
    const next = await fetchHtml(button.dataset.more);
    contents.querySelector("pre").append(...next.querySelector("pre").childNodes);
    button.replaceWith(...next.querySelectorAll("[data-more]"));
  } finally {
    button.disabled = false;
  }
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-show-text], [data-more]");
  if (button?.dataset.showText) {
    await open(button);
  } else if (button) {
    await showMore(button);
  }
});
