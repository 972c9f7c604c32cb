// Fetches the page again and swaps the parts marked data-live, unless the operator is using them.
import { all, on, one } from "./dom.js";
import { selected } from "./selection.js";

const interval = 3000;
const focusable = "a, button, input, [tabindex]";

let stopped = sessionStorage.getItem("onceward.paused") === "true";
let failing = false;
let pressing = false;

const paused = () => stopped || selected().length > 0;
const inUse = () => paused() || pressing || one("dialog[open]") || getSelection().type === "Range";

function showState() {
  const button = one(".live");
  if (!button) return;
  const [tone, text] = paused() ? ["quiet", "Paused"] : failing ? ["bad", "Reconnecting"] : ["good", "Live"];
  button.classList.remove("quiet", "bad", "good");
  button.classList.add(tone);
  button.textContent = text;
}

// Unlike fetch, this parses HTML without passing it through a string, which the policy forbids.
function fetchPage() {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", location.href);
    request.responseType = "document";
    request.timeout = 20000;
    request.onloadend = () => resolve(request);
    request.send();
  });
}

// Changes only what differs, so a scrolled body or a hovered row stays as it is.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const alike = old.cloneNode().isEqualNode(fresh.cloneNode()) && old.childNodes.length === fresh.childNodes.length;
  if (!alike) return old.replaceWith(fresh);
  const freshChildren = [...fresh.childNodes];
  [...old.childNodes].forEach((child, i) => patch(child, freshChildren[i]));
}

function swap(region, fresh) {
  if (!fresh) return;
  // Focus follows its row, never a position: a new row must not inherit a key press.
  const owner = region.contains(document.activeElement) && document.activeElement.closest("[id]");
  const place = owner && all(focusable, owner).indexOf(document.activeElement);
  patch(region, fresh);
  const heir = owner && document.getElementById(owner.id);
  if (heir) all(focusable, heir)[place]?.focus({ preventScroll: true });
}

export async function refresh({ force } = {}) {
  const request = await fetchPage();
  failing = request.status === 0 || request.status >= 500;
  showState();
  if (request.status === 200 && new URL(request.responseURL).pathname === "/signin") location.reload();
  if (request.status !== 200 || (!force && inUse())) return;
  for (const region of all("[data-live]")) swap(region, request.response.getElementById(region.id));
}

async function tick() {
  if (!document.hidden && !inUse()) await refresh();
  setTimeout(tick, interval);
}

on("click", ".live", () => {
  stopped = !stopped;
  sessionStorage.setItem("onceward.paused", stopped);
  showState();
});
document.addEventListener("selection", showState);
// A swap between press and release would swallow the click.
addEventListener("pointerdown", () => (pressing = true));
for (const end of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(end, () => (pressing = false));

showState();
if (one(".live")) setTimeout(tick, interval);
