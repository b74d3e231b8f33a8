// The tray of files that will be attached to the next message. Each file is uploaded as soon as it
// is added.

import { saveDraft, readDraft } from "./drafts.js";
import { api, request } from "./http.js";
import { chosenModel } from "./options.js";
import { clearProblem, showProblem } from "./problems.js";

const MAX_FILES = 20;

const list = document.getElementById("tray");
const picker = document.getElementById("file-picker");
const byteLimit = Number(document.getElementById("composer").dataset.fileLimit);

function canSeeScans() {
  return "pdfs" in chosenModel() || "images" in chosenModel();
}

// Returns the reason why the chosen model cannot read this file, or "" if it can.
function whyUnreadable(file) {
  const model = chosenModel();
  if (file.kind === "image" && !("images" in model)) {
    return gettext("This model cannot see images");
  }
  const isScan = file.kind === "pdf" && !file.text_tokens;
  return isScan && !canSeeScans() ? gettext("This model cannot read a scanned PDF") : "";
}

// The server can only guess a file's code page, so the user sees the guess before sending.
function encodingNote(file) {
  return file.encoding ? interpolate(gettext("Read as %s"), [file.encoding]) : "";
}

// A model that cannot see is sent a PDF's text, which lacks the pages that are pictures.
function unreadPagesNote(file) {
  const count = file.unread_pages?.length;
  if (!count || canSeeScans()) {
    return "";
  }
  const text = ngettext("Cannot read %s scanned page", "Cannot read %s scanned pages", count);
  return interpolate(text, [count]);
}

class Tray {
  // Maps each list item to its file as the server stored it, or to a promise of that while it
  // uploads.
  #files = new Map();

  get isEmpty() {
    return this.#files.size === 0;
  }

  async add(file) {
    // U+2068 and U+2069 isolate the name, so that its direction does not reorder the sentence.
    const name = `\u2068${file.name}\u2069`;
    if (file.size > byteLimit) {
      throw new Error(
        interpolate(
          gettext("“%(name)s” is over %(size)s MB."),
          { name, size: byteLimit >> 20 },
          true,
        ),
      );
    }
    if (this.#files.size >= MAX_FILES) {
      throw new Error(interpolate(gettext("A message may have %s files."), [MAX_FILES]));
    }
    const item = this.#show(file.name);
    const address = `/api/attachments?${new URLSearchParams({ name: file.name })}`;
    const uploading = request(address, { method: "POST", body: file }).then((response) =>
      response.json(),
    );
    this.#files.set(item, uploading);
    try {
      const stored = await uploading;
      if (this.#files.has(item)) {
        this.#files.set(item, stored);
      }
    } catch (error) {
      this.#remove(item);
      throw error;
    }
    this.refresh();
  }

  // Puts back files that are already uploaded, from a draft or from the queue.
  restore(files) {
    for (const file of files) {
      this.#files.set(this.#show(file.name), file);
    }
    this.refresh();
  }

  // Waits for the uploads and returns the files. Rejects if the model cannot read one of them.
  async ready() {
    const files = await Promise.all(this.#files.values());
    const unreadable = files.find(whyUnreadable);
    if (unreadable) {
      const advice = gettext("%(reason)s. Remove “%(name)s”, or pick another model.");
      throw new Error(
        interpolate(advice, { reason: whyUnreadable(unreadable), name: unreadable.name }, true),
      );
    }
    return files;
  }

  // Takes sent files out of the tray, without deleting them from the server.
  release(sent) {
    for (const [item, file] of this.#files) {
      if (sent.includes(file)) {
        this.#remove(item);
      }
    }
  }

  // Redraws each file's note and preview, and saves the uploaded files as a draft.
  refresh() {
    for (const [item, file] of this.#files) {
      const isUploaded = Boolean(file.id);
      const note = isUploaded ? whyUnreadable(file) : gettext("Reading…");
      item.querySelector("small").textContent = note || unreadPagesNote(file) || encodingNote(file);
      item.classList.toggle("unreadable", isUploaded && note !== "");
      const image = item.querySelector("img");
      if (file.kind === "image" && image.hidden) {
        Object.assign(image, { src: `/api/attachments/${file.id}?preview=true`, hidden: false });
      }
    }
    saveDraft(
      "files",
      [...this.#files.values()].filter((file) => file.id),
    );
  }

  #show(name) {
    const item = document.getElementById("attached").content.firstElementChild.cloneNode(true);
    item.querySelector("bdi").textContent = name;
    item.querySelector("small").textContent = gettext("Reading…");
    item.querySelector("button").addEventListener("click", async () => {
      const file = this.#files.get(item);
      this.#remove(item);
      clearProblem();
      document.getElementById("message").focus();
      await discard(await file);
    });
    list.append(item);
    return item;
  }

  #remove(item) {
    this.#files.delete(item);
    item.remove();
    this.refresh();
  }
}

// Deletes an uploaded file that will not be sent.
export async function discard(file) {
  try {
    await api("DELETE", `/attachments/${file.id}`);
  } catch (error) {
    // A 404 means that the file is already gone, which is what was wanted.
    if (error.status !== 404) {
      throw error;
    }
  }
}

export const tray = new Tray();
tray.restore(readDraft("files", []));

// Uploads the files into the tray, and shows the errors of any that fail.
export function attach(files) {
  clearProblem();
  const errors = [];
  for (const file of files) {
    tray.add(file).catch((error) => {
      errors.push(error.message);
      showProblem(errors.join(" "));
    });
  }
  document.getElementById("message").focus();
}

document.getElementById("attach").addEventListener("click", () => picker.click());
document.getElementById("model").addEventListener("change", () => tray.refresh());

picker.addEventListener("change", () => {
  attach([...picker.files]);
  picker.value = "";
});

document.getElementById("message").addEventListener("paste", (event) => {
  const { files, types } = event.clipboardData;
  // Text copied from a spreadsheet or a document comes with a picture of itself, which should not
  // be attached.
  if (files.length && !(types.includes("text/plain") && types.includes("text/html"))) {
    event.preventDefault();
    attach([...files]);
  }
});
