// The dialog that shows what a summary would cost before it is started. For a redo, it also offers
// a choice of model.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The picker's hidden list has the models that the user may use. Only those have `data-place`,
// which a placeholder such as "Pick a model" lacks.
function offeredModels() {
  return [...document.querySelectorAll("#model option[data-place]")];
}

function nameOf(key) {
  return offeredModels().find((option) => option.value === key)?.textContent ?? key;
}

function modelList() {
  const options = offeredModels().map(({ textContent, value, dataset }) => {
    return new Option(`${textContent} · ${dataset.connection} · ${dataset.place}`, value);
  });
  return element("select", {}, new Option(gettext("The usual model"), ""), ...options);
}

function describePrice(cost) {
  if (cost === null) {
    return gettext("Its price is not known.");
  }
  if (cost === 0) {
    return gettext("It costs nothing.");
  }
  const price = `$${(Math.ceil(cost * 100) / 100).toFixed(2)}`;
  return interpolate(gettext("It costs up to about %(price)s."), { price }, true);
}

function describe(estimate) {
  const values = {
    // The marks around the name keep it in one piece in a Hebrew sentence.
    model: `\u2068${nameOf(estimate.model)}\u2069`,
    tokens: estimate.input_tokens.toLocaleString(),
  };
  const sentences = [
    interpolate(gettext("%(model)s will read about %(tokens)s tokens."), values, true),
    describePrice(estimate.cost),
    estimate.local
      ? gettext("This model is local.")
      : gettext("This model is hosted, so these turns are sent to its provider."),
  ];
  if (estimate.is_long) {
    sentences.push(gettext("This takes a while, and goes on if you close the page."));
  }
  return sentences.join(" ");
}

// Opens a dialog, and resolves to whether the user pressed its `start` button.
function ask(title, contents, start) {
  const cancel = element("button", { className: "button", autofocus: true }, gettext("Cancel"));
  const form = element(
    "form",
    { method: "dialog" },
    element("h2", { id: "summary-dialog-title" }, title),
    ...contents,
    element("div", { className: "buttons" }, start, cancel),
  );
  const dialog = element("dialog", { id: "summary-dialog" }, form);
  dialog.setAttribute("aria-labelledby", "summary-dialog-title");
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "start");
    });
  });
}

function startButton(label) {
  return element("button", { className: "button primary", value: "start" }, label);
}

// Resolves to whether the user agrees to this estimate.
export function confirmCost(estimate) {
  const contents = [element("p", {}, describe(estimate))];
  return ask(gettext("Summarise this long history?"), contents, startButton(gettext("Summarise")));
}

// Resolves to the chosen model's key with its estimate, or to null if the user cancels.
// `estimateFor` fetches the estimate for a model's key.
export async function chooseModel(estimateFor, losesEdit) {
  const list = modelList();
  const note = element("p", { ariaLive: "polite" });
  const start = startButton(gettext("Redo"));
  let choice = null;

  async function showEstimate() {
    const model = list.value;
    start.disabled = true;
    note.textContent = gettext("Working out the cost…");
    try {
      const estimate = await estimateFor(model);
      // The user may have chosen another model while this answer was on its way.
      if (model === list.value) {
        choice = { model, estimate };
        note.textContent = estimate.turns ? describe(estimate) : "";
        start.disabled = false;
      }
    } catch (error) {
      if (model === list.value) {
        note.textContent = error.message;
      }
    }
  }

  list.addEventListener("change", showEstimate);
  showEstimate();
  const contents = [element("label", {}, gettext("Model"), list), note];
  if (losesEdit) {
    const warning = gettext(
      "This replaces the summary that you edited, and your changes to it are lost.",
    );
    contents.push(element("p", {}, warning));
  }
  return (await ask(gettext("Write the summary again"), contents, start)) ? choice : null;
}
