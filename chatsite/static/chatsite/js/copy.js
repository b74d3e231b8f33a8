// Handles the buttons that copy a message, a table or a block of code, or download the code.

const CONFIRMATION_MS = 1500;
// The languages whose files do not end with the language's own name.
const EXTENSIONS = {
  bash: "sh",
  "c#": "cs",
  "c++": "cpp",
  csharp: "cs",
  javascript: "js",
  kotlin: "kt",
  markdown: "md",
  mermaid: "mmd",
  perl: "pl",
  plaintext: "txt",
  powershell: "ps1",
  python: "py",
  ruby: "rb",
  rust: "rs",
  shell: "sh",
  text: "txt",
  typescript: "ts",
};
// A spreadsheet takes text that starts with one of these for a formula, unless it is a number.
const FORMULA_START = /^[=+\-@＝＋－＠]/;
const SIGNED_NUMBER = /^[+-][\d,]*\.?\d+%?$/;

async function copy(text) {
  if (navigator.clipboard) {
    return navigator.clipboard.writeText(text);
  }
  // The clipboard API is missing over plain HTTP, except on localhost.
  const fillClipboard = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fillClipboard, { once: true });
  document.execCommand("copy");
}

async function copyAndConfirm(button, text) {
  await copy(text);
  button.dataset.label ??= button.textContent;
  button.textContent = gettext("Copied");
  setTimeout(() => {
    button.textContent = button.dataset.label;
  }, CONFIRMATION_MS);
}

function codeOf(button) {
  return button.closest(".code").querySelector("code").textContent;
}

function downloadCode(button) {
  const info = button.closest(".code-bar").firstElementChild.textContent;
  const language = info.toLowerCase().match(/^[a-z0-9+#]{1,12}(?![^\s:])/)?.[0] ?? "txt";
  const extension = Object.hasOwn(EXTENSIONS, language) ? EXTENSIONS[language] : language;
  const address = URL.createObjectURL(new Blob([codeOf(button)]));
  Object.assign(document.createElement("a"), { href: address, download: `code.${extension}` }).click();
  URL.revokeObjectURL(address);
}

// Returns a cell's text in the form that a spreadsheet pastes as one cell, and as text.
function spreadsheetText(cell) {
  const plain = cell.cloneNode(true);
  for (const formula of plain.querySelectorAll("[data-latex]")) {
    formula.replaceWith(formula.dataset.latex);
  }
  for (const lineBreak of plain.querySelectorAll("br")) {
    lineBreak.replaceWith(" ");
  }
  // Some spreadsheets would run a formula that follows a line break or a tab, even in quotes.
  let text = plain.textContent.replace(/\s+/g, " ").trim();
  const unquoted = text.replace(/^["\s]+/, "");
  if (FORMULA_START.test(unquoted) && !SIGNED_NUMBER.test(text)) {
    text = `'${text}`;
  }
  return text.startsWith('"') ? `"${text.replaceAll('"', '""')}"` : text;
}

function tableText(button) {
  const rows = [...button.closest(".table").querySelector("table").rows];
  return rows.map((row) => [...row.cells].map(spreadsheetText).join("\t")).join("\n");
}

// Returns the source text of a message. A reply that was continued spans several turns, whose
// texts are joined.
function sourceOf(button) {
  let turn = button.closest(".turn-footer")?.closest(".turn");
  if (!turn) {
    return button.dataset.source;
  }
  while (turn.hasAttribute("data-continues") && turn.previousElementSibling) {
    turn = turn.previousElementSibling;
  }
  let source = "";
  do {
    const piece = turn.querySelector(".turn-footer [data-action=copy]")?.dataset.source ?? "";
    // A model often opens a block of code again before it goes on with it.
    const isInCode = (source.match(/^ *```/gm) ?? []).length % 2 === 1;
    const opening = isInCode ? piece.match(/^\s*```\w[^`\n]*\n/) : null;
    source = opening ? source.replace(/\n?$/, "\n") + piece.slice(opening[0].length) : source + piece;
    turn = turn.nextElementSibling;
  } while (turn?.hasAttribute("data-continues"));
  return source;
}

async function copyMessage(button) {
  await copy(sourceOf(button));
  const icon = button.querySelector("use");
  const showIcon = (name) =>
    icon.setAttribute("href", icon.getAttribute("href").replace(/#.*/, `#${name}`));
  showIcon("check");
  setTimeout(() => showIcon("copy"), CONFIRMATION_MS);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.matches(".copy-code")) {
    copyAndConfirm(button, codeOf(button).replace(/\n$/, ""));
  } else if (button?.matches(".download-code")) {
    downloadCode(button);
  } else if (button?.matches(".copy-table")) {
    copyAndConfirm(button, tableText(button));
  } else if (button?.dataset.action === "copy") {
    copyMessage(button);
  }
});
