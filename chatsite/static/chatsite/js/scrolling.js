// Follows a reply while the reader is at the bottom, and holds their place when they are not.

// Scrolling to within this distance of the bottom makes the page follow the reply again.
const NEAR_BOTTOM_PX = 60;
// The button that goes to the latest message appears at this distance from the bottom.
const SHOW_BUTTON_PX = 200;

const scroller = document.getElementById("scroller");
const toLatest = document.getElementById("to-latest");
// This marker is visible while the page holds an older stretch of the conversation, so that the
// bottom of the page is not the conversation's end.
const newer = document.getElementById("newer");
let following = newer.hidden;
let lastScrollTop = 0;

function distanceFromBottom() {
  return scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
}

export function goToBottom() {
  following = true;
  scroller.scrollTop = scroller.scrollHeight;
  lastScrollTop = scroller.scrollTop;
}

export function stopFollowing() {
  following = false;
}

export function goTo(element) {
  following = false;
  element.scrollIntoView({
    block: element.offsetHeight > scroller.clientHeight ? "start" : "center",
  });
  lastScrollTop = scroller.scrollTop;
  updateToLatestButton();
}

// Brings a stretch of text to the middle, even if it is far down a long message's own scroll box.
export function goToRange(range) {
  const element = range.startContainer.parentElement;
  goTo(element);
  for (const box of [element.closest(".bubble"), scroller].filter(Boolean)) {
    const middle = box.getBoundingClientRect().top + box.clientHeight / 2;
    box.scrollTop += range.getBoundingClientRect().top - middle;
  }
  lastScrollTop = scroller.scrollTop;
}

function updateToLatestButton() {
  toLatest.hidden = newer.hidden && (following || distanceFromBottom() < SHOW_BUTTON_PX);
}

// Runs a change that may add or resize turns, and keeps the turn being read where it is on screen.
export function keepingPlace(change) {
  const top = scroller.getBoundingClientRect().top;
  const turns = [...scroller.querySelectorAll(".turn")];
  const anchorTurn = turns.find((turn) => turn.getBoundingClientRect().bottom > top);
  // A line may appear above the reply, so the reply is the anchor once the question is out of view.
  const isInReply = anchorTurn?.querySelector(".reply").getBoundingClientRect().top < top;
  const anchorSelector = `#${anchorTurn?.id}${isInReply ? " > .reply" : ""}`;
  // The change may replace the anchor's element, so it is looked up each time.
  const anchorTop = () => document.querySelector(anchorSelector)?.getBoundingClientRect().top;
  const before = anchorTop();
  change();
  if (following) {
    goToBottom();
  } else if (anchorTop() !== undefined) {
    scroller.scrollTop += anchorTop() - before;
  }
}

scroller.addEventListener("scroll", () => {
  const distance = distanceFromBottom();
  // Stop following on any move up, or a fast reply would pull the reader back down.
  if (scroller.scrollTop < lastScrollTop && distance > 2) {
    following = false;
  } else if (distance < NEAR_BOTTOM_PX && newer.hidden) {
    following = true;
  }
  lastScrollTop = scroller.scrollTop;
  updateToLatestButton();
});

const resizeObserver = new ResizeObserver(() => {
  if (following) {
    goToBottom();
  }
});
resizeObserver.observe(scroller);
resizeObserver.observe(document.getElementById("transcript"));
toLatest.addEventListener("click", goToBottom);

// Following the bottom would skip the start of a long card or receipt that the reader has opened.
scroller.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.closest("details:not(.menu)");
  if (!details || !following) {
    return;
  }
  // By the next frame it has opened, and the resize observer has not yet run.
  requestAnimationFrame(() => {
    details.scrollIntoView({ block: "nearest" });
    following = distanceFromBottom() < NEAR_BOTTOM_PX;
    lastScrollTop = scroller.scrollTop;
    updateToLatestButton();
  });
});
