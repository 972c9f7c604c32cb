// Ticked rows, and the bar of actions that appears for them.
import { all, number, on, one } from "./dom.js";

const boxes = () => all("[data-select]");
export const selected = () => boxes().filter((box) => box.checked);

export function selectAll(checked) {
  for (const box of boxes()) box.checked = checked;
  showSelection();
}

function showSelection() {
  const bar = one(".selection");
  if (!bar) return;
  const count = selected().length;
  bar.hidden = count === 0;
  one("strong", bar).textContent = `${number(count)} selected`;
  const header = one("[data-select-all]");
  if (header) {
    header.checked = count > 0 && count === boxes().length;
    header.indeterminate = count > 0 && !header.checked;
  }
  document.dispatchEvent(new Event("selection"));
}

let lastTicked;
on("click", "[data-select]", (box, event) => {
  const list = boxes();
  if (event.shiftKey && list.includes(lastTicked)) {
    const [from, to] = [list.indexOf(lastTicked), list.indexOf(box)].sort((a, b) => a - b);
    for (const between of list.slice(from, to + 1)) between.checked = box.checked;
  }
  lastTicked = box;
  showSelection();
});
on("click", "[data-select-all]", (header) => selectAll(header.checked));
on("click", "[data-select-none]", () => selectAll(false));

// A page that the browser kept whole comes back with its ticks. One that it loads again would get them by
// position, on other rows, so the boxes have autocomplete="off".
addEventListener("pageshow", showSelection);
