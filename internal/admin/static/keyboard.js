// Shortcuts. The dialog that "?" opens lists them.
import { all, on, one } from "./dom.js";
import { selectAll } from "./selection.js";

const currentRow = () => document.activeElement.closest("[data-row]");

function move(step) {
  const rows = all("[data-row]");
  const row = rows[Math.max(0, rows.indexOf(currentRow()) + step)];
  if (row) one("[data-open]", row).focus();
}

const shortcuts = {
  "/": () => one(".find input").select(),
  "?": () => one("#shortcuts").showModal(),
  j: () => move(1),
  k: () => move(-1),
  x: () => currentRow()?.querySelector("[data-select]")?.click(),
  Escape: () => selectAll(false),
};

let previous;
addEventListener("keydown", (event) => {
  const typing = event.target.matches?.("textarea, select, input:not([type=checkbox])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || one("dialog[open]")) return;
  const destination = previous === "g" && all("[data-go]").find((link) => link.dataset.go === event.key);
  previous = event.key;
  const act = destination ? () => destination.click() : shortcuts[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});

on("click", "[data-shortcuts]", shortcuts["?"]);
