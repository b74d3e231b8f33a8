// A tray of the files that a message will have: the next message, or one that is being edited. Each
// file is uploaded as soon as it is added.

import { saveDraft, readDraft } from "./drafts.js";
import { api, request } from "./http.js";
import { chosenModel } from "./options.js";
import { clearProblem, showProblem } from "./problems.js";

const MAX_FILES = 20;
const WEB_PAGE = "text/markdown; variant=web-page";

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
  const isScan = file.kind === "pdf" && file.text_tokens === 0;
  return isScan && !canSeeScans() ? gettext("This model cannot read a scanned PDF") : "";
}

// The server can only guess a file's code page, and whether HTML is meant as a page or as code, so
// the user sees the guess before sending.
function readingNote(file) {
  if (file.encoding) {
    return interpolate(gettext("Read as %s"), [file.encoding]);
  }
  return file.media_type === WEB_PAGE ? gettext("Read as a web page") : "";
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

// Each tray, by its form.
const trays = new WeakMap();

export class Tray {
  // Maps each list item to its file as the server stored it, or to a promise of that while it
  // uploads.
  #files = new Map();
  #list;
  #box;
  #onChange;

  // `scope` holds the tray's list, its message box, and the button and the input that pick files.
  // `onChange` is called with the uploaded files.
  constructor(scope, onChange = () => {}) {
    this.#list = scope.querySelector(".tray");
    this.#box = scope.querySelector("textarea");
    this.#onChange = onChange;
    const picker = scope.querySelector("input[type=file]");
    scope.querySelector(".attach").addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
      this.attach([...picker.files]);
      picker.value = "";
    });
    this.#box.addEventListener("paste", (event) => {
      const { files, types } = event.clipboardData;
      // Text copied from a spreadsheet or a document comes with a picture of itself, which should
      // not be attached.
      if (files.length && !(types.includes("text/plain") && types.includes("text/html"))) {
        event.preventDefault();
        this.attach([...files]);
      }
    });
    trays.set(this.#box.form, this);
  }

  get isEmpty() {
    return this.#files.size === 0;
  }

  holds(file) {
    return [...this.#files.values()].includes(file);
  }

  // Returns whether the tray holds these files and no others.
  holdsOnly(files) {
    return this.#files.size === files.length && files.every((file) => this.holds(file));
  }

  attach(files) {
    this.#showFailures(files.map((file) => this.#addFile(file)));
  }

  attachLinks(urls) {
    this.#showFailures(urls.map((url) => this.#addLink(url)));
  }

  #showFailures(uploads) {
    clearProblem();
    const errors = [];
    for (const upload of uploads) {
      upload.catch((error) => {
        errors.push(error.message);
        showProblem(errors.join(" "));
      });
    }
    this.#box.focus();
  }

  async #addLink(url) {
    try {
      await this.#add(url, () => api("POST", "/attachments/from-link", { url }));
    } catch (error) {
      const failure = interpolate(gettext("“%s” was not attached."), [`\u2068${url}\u2069`]);
      throw new Error(`${failure} ${error.message}`);
    }
  }

  async #addFile(file) {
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
    const address = `/api/attachments?${new URLSearchParams({ name: file.name })}`;
    await this.#add(file.name, async () => {
      const response = await request(address, { method: "POST", body: file });
      return response.json();
    });
  }

  // `upload` resolves to the file as the server stored it.
  async #add(name, upload) {
    if (this.#files.size >= MAX_FILES) {
      throw new Error(interpolate(gettext("A message may have %s files."), [MAX_FILES]));
    }
    const item = this.#show(name);
    const uploading = upload();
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

  // Puts back files that are already uploaded, from a draft, the queue or a sent message.
  restore(files) {
    for (const file of files) {
      this.#files.set(this.#show(file.name), file);
    }
    this.refresh();
  }

  // Waits for the uploads and returns the files. Rejects if the model cannot read one of them.
  async ready() {
    const uploaded = await Promise.all(this.#files.values());
    // The user may have removed a file in the meantime.
    const files = uploaded.filter((file) => this.holds(file));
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
      if (sent.some((other) => other.id === file.id)) {
        this.#remove(item);
      }
    }
  }

  // Empties the tray, and deletes its uploads.
  async discardAll() {
    await Promise.all([...this.#files.keys()].map((item) => this.#discard(item)));
  }

  // Redraws each file's note, buttons and preview.
  refresh() {
    for (const [item, file] of this.#files) {
      const isUploaded = Boolean(file.id);
      const note = isUploaded ? whyUnreadable(file) : gettext("Reading…");
      item.querySelector("small").textContent = note || unreadPagesNote(file) || readingNote(file);
      item.classList.toggle("unreadable", isUploaded && note !== "");
      if (isUploaded) {
        item.querySelector("bdi").textContent = file.name;
        const showText = item.querySelector("[data-show-text]");
        Object.assign(showText.dataset, { showText: file.id, name: file.name });
        showText.hidden = !file.text_tokens;
        item.querySelector(".as-code").hidden = file.media_type !== WEB_PAGE;
      }
      const image = item.querySelector("img");
      if (file.kind === "image" && image.hidden) {
        Object.assign(image, { src: `/api/attachments/${file.id}?preview=true`, hidden: false });
      }
    }
    this.#onChange([...this.#files.values()].filter((file) => file.id));
  }

  #show(name) {
    const item = document.getElementById("attached").content.firstElementChild.cloneNode(true);
    item.querySelector("bdi").textContent = name;
    item.querySelector("small").textContent = gettext("Reading…");
    item.querySelector(".remove").addEventListener("click", async () => {
      clearProblem();
      this.#box.focus();
      await this.#discard(item);
    });
    item.querySelector(".as-code").addEventListener("click", () => this.#replaceWithCode(item));
    this.#list.append(item);
    return item;
  }

  async #replaceWithCode(item) {
    const page = this.#files.get(item);
    this.#remove(item);
    this.#box.focus();
    try {
      await this.#add(page.name, () => api("POST", `/attachments/${page.id}/source`));
    } catch (error) {
      this.restore([page]);
      throw error;
    }
    await discard(page);
  }

  async #discard(item) {
    const uploading = this.#files.get(item);
    this.#remove(item);
    await discard(await uploading);
  }

  #remove(item) {
    this.#files.delete(item);
    item.remove();
    this.refresh();
  }
}

// Deletes an uploaded file that will not be sent. A file of the edited message stays with it.
export async function discard(file) {
  if (file.isSent) {
    return;
  }
  try {
    await api("DELETE", `/attachments/${file.id}`);
  } catch (error) {
    // A 404 means that the file is already gone, which is what was wanted.
    if (error.status !== 404) {
      throw error;
    }
  }
}

// The tray of the next message, which is saved with its draft.
export const tray = new Tray(document.getElementById("composer"), (files) =>
  saveDraft("files", files),
);
tray.restore(readDraft("files", []));
document.getElementById("model").addEventListener("change", () => {
  for (const form of document.forms) {
    trays.get(form)?.refresh();
  }
});

// Attaches the files to the message that has the focus, or else to one that is being edited, or
// else to the next.
export function attach(files) {
  const focused = trays.get(document.activeElement.closest("form"));
  const edited = trays.get(document.querySelector(".question > .editor"));
  (focused ?? edited ?? tray).attach(files);
}
