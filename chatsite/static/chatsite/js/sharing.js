// The dialog that shares the conversation by a link, and lists and revokes its links.

const dialog = document.getElementById("share");
const form = document.getElementById("new-share");
const problem = dialog.querySelector(".alert");

function describe(share) {
  const facts = [
    new Date(share.created_at).toLocaleString(document.documentElement.lang),
    share.public ? gettext("For anyone") : gettext("For users of this site"),
    share.files ? gettext("With files") : "",
  ];
  return facts.filter(Boolean).join(" · ");
}

function itemFor(conversation, share) {
  const item = document.getElementById("share-link").content.firstElementChild.cloneNode(true);
  item.querySelector("a").href = share.url;
  item.querySelector("code").textContent = share.url;
  item.querySelector("small").textContent = describe(share);
  item.querySelector(".revoke").addEventListener("click", (event) => {
    // The second click of a double click would land on the next link's button.
    if (event.detail <= 1) {
      changeLinks(conversation, () => conversation.api("DELETE", `/shares/${share.id}`));
    }
  });
  return item;
}

// Makes the change, if there is one, and then shows the links as they are.
async function changeLinks(conversation, change = () => {}) {
  const submit = form.querySelector("button");
  submit.disabled = true;
  problem.hidden = true;
  try {
    await change();
  } catch (error) {
    problem.textContent = error.message;
    problem.hidden = false;
  } finally {
    submit.disabled = false;
  }
  const { items } = await conversation.api("GET", "/shares");
  dialog.querySelector("ul").replaceChildren(...items.map((share) => itemFor(conversation, share)));
}

export function enableSharing(conversation) {
  const { files, public: isPublic } = form.elements;
  const updatePreviewLink = () => {
    const query = files.checked ? "?files" : "";
    document.getElementById("preview-share").href = `/c/${conversation.id}/share${query}`;
  };
  updatePreviewLink();
  files.addEventListener("change", updatePreviewLink);
  form.querySelector("button").addEventListener("click", (event) => {
    event.preventDefault();
    if (event.detail <= 1) {
      const fields = { files: files.checked, public: isPublic.checked };
      changeLinks(conversation, () => conversation.api("POST", "/shares", fields));
    }
  });
  document.getElementById("open-share").addEventListener("click", async () => {
    await changeLinks(conversation);
    dialog.showModal();
  });
}
