// The tab's title: the page's own, after a dot while a conversation wants the user's attention.

let pageTitle = document.title;
let isMarked = false;

function show() {
  document.title = isMarked ? `● ${pageTitle}` : pageTitle;
}

// Returns whether this changed the title.
export function setPageTitle(title) {
  const isNew = title !== pageTitle;
  pageTitle = title;
  show();
  return isNew;
}

export function markTab(wantsAttention) {
  isMarked = wantsAttention;
  show();
}
