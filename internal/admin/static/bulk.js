// A bulk action: count first, then act with progress. Closing its dialog stops it.
import { all, counted, number, on, one, show, toast } from "./dom.js";
import { refresh } from "./live.js";
import { lines, post, withFields } from "./request.js";
import { selectAll, selected } from "./selection.js";

const shownGroups = 5;

class BulkAction {
  constructor(dialog, request) {
    this.dialog = dialog;
    this.request = request;
    this.words = dialog.dataset;
    this.form = one("form", dialog);
    this.form.reset();
    this.handler = this.form.elements["filter.handler"];
    if (this.handler) this.handler.value = request.filter?.handler ?? "";
    this.form.onsubmit = (event) => {
      event.preventDefault();
      if (this.preview?.count > 0) this.apply();
    };
    this.form.onchange = (event) => "recount" in event.target.dataset && this.count();
    dialog.onclose = () => dialog.open || this.call.abort();
    this.showRunning(false);
  }

  part(selector) {
    return one(selector, this.dialog);
  }

  // Begins a call, and abandons the one before.
  signal() {
    this.call?.abort();
    this.call = new AbortController();
    show(this.part("[role=alert]"), "");
    return this.call.signal;
  }

  async count() {
    const signal = this.signal();
    if (this.handler?.value === "") return this.showPreview(undefined, `${this.words.verb} for which handler?`);
    this.showPreview(undefined, "Counting…");
    try {
      const response = await post(`${this.dialog.id}/preview`, withFields(this.request, this.form), { signal });
      const preview = await response.json();
      const { verb, noun } = this.words;
      this.showPreview(preview, preview.count ? `${verb} ${counted(preview.count, noun)}?` : `Nothing to ${verb.toLowerCase()}`);
    } catch (error) {
      if (signal.aborted) return;
      this.part("h2").textContent = "Could not count";
      show(this.part("[role=alert]"), error.message);
    }
  }

  showPreview(preview, title) {
    this.preview = preview;
    const { count = 0, left = 0, groups = [], warnings = [], why } = preview ?? {};
    this.part("h2").textContent = title;
    this.part("[data-confirm]").disabled = count === 0;
    this.part("[data-confirm]").textContent = count > 1 ? `${this.words.verb} ${number(count)}` : this.words.verb;
    show(this.part("[data-warnings] div"), warnings.join("\n\n"));
    this.part("[data-warnings]").hidden = count === 0 || warnings.length === 0;
    for (const field of all("[data-if-many]", this.dialog)) field.hidden = count < 2;
    show(this.part("[data-left]"), left ? `${number(left)} left out, because ${why}.` : "");
    this.part(".breakdown").hidden = groups.length === 0;
    this.part(".breakdown").replaceChildren(...breakdown(groups, count));
  }

  showRunning(running) {
    this.part("[data-progress]").hidden = !running;
    this.part("[data-confirm]").hidden = running;
    this.part("[data-cancel]").textContent = running ? "Stop" : "Cancel";
    for (const field of all("input, select", this.form)) field.disabled = running;
  }

  showProgress(done) {
    Object.assign(this.part("progress"), { max: this.preview.count, value: done });
    this.part("h2").textContent = `${this.words.past} ${number(done)} of ${number(this.preview.count)}`;
  }

  async apply() {
    // as_of and limit keep the action to what the operator was shown.
    const request = { ...withFields(this.request, this.form), as_of: this.preview.as_of, limit: this.preview.count };
    const signal = this.signal();
    this.showRunning(true);
    this.showProgress(0);
    this.part("[data-cancel]").focus();
    addEventListener("beforeunload", askBeforeLeaving);
    let last = { done: 0 };
    try {
      for await (last of lines(await post(this.dialog.id, request, { signal, accept: "application/x-ndjson" }))) {
        this.showProgress(last.done);
      }
      if (!last.finished) throw new Error(last.error ?? "The connection was lost. It is safe to start again.");
      this.dialog.close();
      toast(`${this.words.past} ${counted(last.done, this.words.noun)}.${aftermath(last)}`);
    } catch (error) {
      if (signal.aborted) toast(`Stopped after about ${number(last.done)}. Activity has the exact count.`);
      else this.showFailure(error);
    }
    removeEventListener("beforeunload", askBeforeLeaving);
    selectAll(false);
    refresh({ force: true });
  }

  showFailure(error) {
    show(this.part("[role=alert]"), error.message);
    this.part("[data-progress]").hidden = true;
    this.part("[data-cancel]").textContent = "Close";
  }
}

function aftermath({ left, why, followers = {} }) {
  const dropped = Object.entries(followers).map(([handler, count]) => `${handler} for ${counted(count, "event")}`);
  return (dropped.length ? ` Discarded with them: ${dropped.join(", ")}.` : "") + (left ? ` ${number(left)} left: ${why}.` : "");
}

function askBeforeLeaving(event) {
  event.preventDefault();
}

function breakdown(groups, total) {
  const rows = groups.slice(0, shownGroups).map((g) => [g.handler || g.source, g.error, g.count]);
  const others = total - rows.reduce((sum, row) => sum + row[2], 0);
  if (others > 0) rows.push(["Others", "", others]);
  return rows.map(([name, error, count]) => {
    const row = document.createElement("li");
    for (const text of [name, error, number(count)]) row.appendChild(document.createElement("span")).textContent = text;
    return row;
  });
}

on("click", "[data-bulk]", (button) => {
  const boxes = "selected" in button.dataset ? selected() : undefined;
  const request = boxes ? { filter: { refs: boxes.map((box) => box.value) } } : JSON.parse(button.dataset.request);
  const dialog = document.getElementById(button.dataset.bulk);
  show(one("[data-named]", dialog), boxes?.map((box) => box.dataset.select).join("\n") ?? "");
  new BulkAction(dialog, request).count();
  dialog.showModal();
});
