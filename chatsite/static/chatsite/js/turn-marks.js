// Marks on the turns whatever depends on their neighbours or on the reader's time zone.
//
// A style sheet could find some of this with `:has()`, but the browser would then restyle every
// turn for each word of a reply.

import { timeZone } from "./connection.js";

const scroller = document.getElementById("scroller");
const list = document.getElementById("transcript");

function dateFormat(options) {
  return new Intl.DateTimeFormat(document.documentElement.lang, { timeZone: timeZone(), ...options });
}

const asDay = dateFormat({ dateStyle: "full" });
const asTime = dateFormat({ timeStyle: "short" });
const asBoth = dateFormat({ dateStyle: "full", timeStyle: "short" });

// The browser skips drawing a turn that has the class `is-far`. Only turns far from the view get
// it, since it would also clip a turn's open menu.
const distanceObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      target.classList.toggle("is-far", !isIntersecting);
    }
  },
  { root: scroller, rootMargin: "2000px" },
);

// Fills in a turn's day and time, unless that has been done. Returns the line that has its day.
function withDate(turn) {
  const dayLine = turn.firstElementChild;
  if (!dayLine.textContent) {
    const moment = new Date(turn.dataset.time);
    dayLine.textContent = asDay.format(moment);
    for (const time of turn.querySelectorAll("time.said-at")) {
      time.textContent = asTime.format(moment);
      time.title = asBoth.format(moment);
    }
  }
  return dayLine;
}

function isContinuedWithText(turn) {
  const next = turn.nextElementSibling;
  if (!next?.hasAttribute("data-continues")) {
    return false;
  }
  return next.querySelector(".reply > .text") !== null || isContinuedWithText(next);
}

// Call this whenever turns have been added, replaced or removed.
export function markTurns() {
  // A conversation that began today needs no line above its first turn.
  let previousDay = asDay.format(new Date());
  distanceObserver.disconnect();
  for (const turn of list.children) {
    distanceObserver.observe(turn);
    const dayLine = withDate(turn);
    dayLine.toggleAttribute("hidden", dayLine.textContent === previousDay);
    previousDay = dayLine.textContent;
    const next = turn.nextElementSibling;
    turn.classList.toggle("is-continued", next?.hasAttribute("data-continues") ?? false);
    turn.classList.toggle("has-more-text", isContinuedWithText(turn));
  }
  scroller.classList.toggle("empty", list.childElementCount === 0);
  const hasShortfalls = Boolean(list.lastElementChild?.querySelector(".shortfalls"));
  scroller.classList.toggle("ends-with-shortfalls", hasShortfalls);
  list.dispatchEvent(new Event("drawn"));
}
