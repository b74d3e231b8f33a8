// Offers to read a link that was pasted into the message box, if the model could not otherwise.

import { tray } from "./attachment-tray.js";
import { chosenModel } from "./options.js";
import { clearProblem } from "./problems.js";

// Text with more links than this is a log or a document, whose links are not meant to be read.
const MAX_LINKS = 3;
// A link runs to a space, a quote, a direction mark or the middle of a Markdown link.
const LINK = /https?:\/\/(?:(?!\]\()[^\s<>"`\u200e\u200f\u202a-\u202e\u2066-\u2069])+/gi;
const CLOSING_PUNCTUATION = /[.,;:!?)\]*'”’»]$/;

// The page has this element only if the site allows fetching.
const offer = document.getElementById("link-offer");
const box = document.getElementById("message");
const webSwitch = document.querySelector("input[name=web_search]");
let pastedLinks = [];

function withoutClosingPunctuation(link) {
  // A closing bracket is part of an address that also opens it, as Wikipedia's may.
  const closesOwnBracket = /\([^()]*\)$/.test(link);
  return CLOSING_PUNCTUATION.test(link) && !closesOwnBracket
    ? withoutClosingPunctuation(link.slice(0, -1))
    : link;
}

function linksIn(text) {
  return [...new Set((text.match(LINK) ?? []).map(withoutClosingPunctuation))];
}

function refreshLinkOffer() {
  const hasTools = "tools" in chosenModel();
  pastedLinks = pastedLinks.filter((link) => box.value.includes(link));
  offer.hidden = pastedLinks.length === 0 || (hasTools && webSwitch.checked);
  offer.querySelector("span").textContent = hasTools
    ? gettext("The model can open this link only with the web switched on.")
    : gettext("This model cannot open links, but the page can be attached as a file.");
}

function readLinks() {
  const links = pastedLinks;
  pastedLinks = [];
  clearProblem();
  refreshLinkOffer();
  box.focus();
  if (!("tools" in chosenModel())) {
    tray.attachLinks(links);
  } else if (!webSwitch.checked) {
    webSwitch.click();
  }
}

if (offer) {
  box.addEventListener("paste", (event) => {
    const links = linksIn(event.clipboardData.getData("text/plain"));
    if (links.length <= MAX_LINKS) {
      pastedLinks.push(...links.filter((link) => !pastedLinks.includes(link)));
    }
  });
  box.addEventListener("input", refreshLinkOffer);
  webSwitch.addEventListener("change", refreshLinkOffer);
  document.getElementById("model").addEventListener("change", refreshLinkOffer);
  offer.querySelector("button").addEventListener("click", readLinks);
}
