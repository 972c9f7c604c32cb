// Small conveniences: theme, copying, whole-row links and tidy filter URLs.
import { on, one, toast } from "./dom.js";

on("click", "[data-toggle-theme]", () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  if (root.dataset.theme === system) localStorage.removeItem("onceward.theme");
  else localStorage.setItem("onceward.theme", root.dataset.theme);
});

on("click", "[data-copy]", async (button) => {
  const source = document.getElementById(button.dataset.copy);
  try {
    await navigator.clipboard.writeText(source.textContent);
    toast("Copied");
  } catch {
    // Browsers keep the clipboard from pages that come over plain HTTP.
    getSelection().selectAllChildren(source);
    toast("Selected. Press Ctrl+C or ⌘C to copy.");
  }
});

on("click", "tr[data-row]", (row, event) => {
  if (event.target.closest("a, button, input") || getSelection().type === "Range") return;
  one(event.target.closest(".check") ? "[data-select]" : "[data-open]", row).click();
});

on("click", ".filters-toggle", (button) => (button.ariaExpanded = button.ariaExpanded !== "true"));

// A closed menu changes at each arrow key, so only a choice made by pointer submits at once.
let byPointer = false;
addEventListener("pointerdown", () => (byPointer = true));
addEventListener("keydown", () => (byPointer = false));
on("change", ".filters select", (menu) => byPointer && menu.form.requestSubmit());

on("formdata", ".filters", (_, { formData }) => {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});
