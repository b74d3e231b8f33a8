// Follows a reply while the reader is at the bottom, and holds their place when they are not.

const NEAR_BOTTOM_PX = 60;

const scroller = document.getElementById("scroller");
const toLatest = document.getElementById("to-latest");
// Shown while the page holds an older stretch of the conversation, whose bottom is not the end.
const newer = document.getElementById("newer");
let following = newer.hidden;
let lastTop = 0;

function distanceFromBottom() {
  return scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
}

export function goToBottom() {
  following = true;
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
}

export function goTo(element) {
  following = false;
  element.scrollIntoView({ block: element.offsetHeight > scroller.clientHeight ? "start" : "center" });
  lastTop = scroller.scrollTop;
  showWayDown();
}

function showWayDown() {
  toLatest.hidden = newer.hidden && (following || distanceFromBottom() < 200);
}

// Runs a change that may add or resize what is above the turn being read.
export function keepingPlace(change) {
  const top = scroller.getBoundingClientRect().top;
  const turns = [...scroller.querySelectorAll(".turn")];
  const read = turns.find((turn) => turn.getBoundingClientRect().bottom > top);
  const before = read?.getBoundingClientRect().top;
  change();
  const after = read && document.getElementById(read.id)?.getBoundingClientRect().top;
  if (following) {
    goToBottom();
  } else if (after !== undefined) {
    scroller.scrollTop += after - before;
  }
}

scroller.addEventListener("scroll", () => {
  const distance = distanceFromBottom();
  // Any move up lets go at once, or a fast reply would pull the reader back down.
  if (scroller.scrollTop < lastTop && distance > 2) {
    following = false;
  } else if (distance < NEAR_BOTTOM_PX && newer.hidden) {
    following = true;
  }
  lastTop = scroller.scrollTop;
  showWayDown();
});

const resizes = new ResizeObserver(() => {
  if (following) {
    goToBottom();
  }
});
resizes.observe(scroller);
resizes.observe(document.getElementById("transcript"));
toLatest.addEventListener("click", goToBottom);
