// Copy buttons, on code and on whole messages.

const SHOWN_FOR_MS = 1500;

async function copy(text) {
  if (navigator.clipboard) {
    return navigator.clipboard.writeText(text);
  }
  // The clipboard API is missing over plain HTTP, except on localhost.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true });
  document.execCommand("copy");
}

async function copyCode(button) {
  await copy(button.closest(".code").querySelector("code").textContent.replace(/\n$/, ""));
  button.textContent = gettext("Copied");
  setTimeout(() => {
    button.textContent = gettext("Copy");
  }, SHOWN_FOR_MS);
}

async function copyMessage(button) {
  await copy(button.dataset.source);
  const icon = button.querySelector("use");
  const show = (name) => icon.setAttribute("href", icon.getAttribute("href").replace(/#.*/, `#${name}`));
  show("check");
  setTimeout(() => show("copy"), SHOWN_FOR_MS);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.matches(".copy-code")) {
    copyCode(button);
  } else if (button?.dataset.action === "copy") {
    copyMessage(button);
  }
});
