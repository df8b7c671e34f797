// The controls that set the filters.
import type { Job, Span } from "../data/job";
import { noFilters, type Filters } from "../data/query";
import type { Addressed } from "../ui/address";
import { button, html } from "../ui/dom";
import {
  inRanges,
  parseRanges,
  parseTime,
  rangesText,
  secondsText,
  type Ranges,
} from "../ui/format";

type Option = [value: string, text: string];

/** A list of check boxes that drops down. */
class Picker {
  readonly element: HTMLDetailsElement;
  private readonly summary = html("summary");
  private readonly boxes: HTMLInputElement[] = [];

  constructor(
    private readonly name: string,
    private readonly options: Option[],
    changed: () => void,
  ) {
    const labels = options.map(([value, text]) => {
      this.boxes.push(html("input", { type: "checkbox", value }));
      return html("label", {}, this.boxes.at(-1), text);
    });
    const none = options.length === 0 && html("p", { class: "muted" }, "None in this job");
    const list = html("div", { role: "group", "aria-label": name }, none, ...labels);
    this.element = html("details", { class: "picker" }, this.summary, list);
    list.addEventListener("change", changed);
    document.addEventListener("pointerdown", (event) => {
      if (!this.element.contains(event.target as Node)) this.element.open = false;
    });
    this.element.addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      this.element.open = false;
      this.summary.focus();
    });
    this.element.addEventListener("toggle", () => {
      const beyond = this.element.offsetLeft + list.offsetWidth > innerWidth - 32;
      this.element.classList.toggle("leftward", beyond);
    });
    this.read();
  }

  /** Returns the chosen values, and names them on its button. */
  read(): Set<string> {
    const chosen = this.options.filter((_, i) => this.boxes[i].checked);
    const what = chosen.length === 1 ? chosen[0][1] : `${chosen.length} chosen`;
    this.summary.textContent = chosen.length === 0 ? this.name : `${this.name}: ${what}`;
    this.summary.classList.toggle("active", chosen.length > 0);
    return new Set(chosen.map(([value]) => value));
  }

  choose(values: string[]): void {
    for (const box of this.boxes) box.checked = values.includes(box.value);
  }
}

function named(names: Iterable<string>): Option[] {
  return [...new Set(names)]
    .filter(Boolean)
    .sort(new Intl.Collator("en", { numeric: true }).compare)
    .map((name) => [name, name]);
}

function optionsOf(job: Job) {
  const gpus = job.about.gpus.map((gpu, id): Option => [gpu.uuid, job.gpuName(id)]).slice(1);
  return {
    nodes: named(job.about.hosts.map((_, host) => job.hostName(host))),
    calls: named([...new Set(job.series.call)].map((call) => job.text(call))),
    transports: named(job.paths.map((path) => path.transport)),
    operations: named(job.paths.map((path) => path.operation)),
    devices: [...named(job.paths.map((path) => path.device)), ...gpus],
  };
}

function textInput(label: string, placeholder: string): HTMLInputElement {
  return html("input", { type: "text", "aria-label": label, placeholder, spellcheck: "false" });
}

export class FilterBar implements Addressed {
  readonly element: HTMLElement;
  filters: Filters = noFilters();
  private readonly from = textInput("From, in seconds", "start");
  private readonly to = textInput("To, in seconds", "end");
  private readonly ranks = textInput("Ranks", "all, or 0, 4-7");
  private readonly fields = { from: this.from, to: this.to, ranks: this.ranks };
  private readonly problem = html("span", { class: "problem", role: "alert" });
  private readonly reset = button("Clear", () => this.clear(), { hidden: true });
  private readonly pickers;

  constructor(
    private readonly job: Job,
    timelineSpan: () => Span,
    private readonly changed: () => void,
  ) {
    const read = () => this.read();
    const options = optionsOf(job);
    this.pickers = {
      nodes: new Picker("Node", options.nodes, read),
      calls: new Picker("MPI call", options.calls, read),
      transports: new Picker("Transport", options.transports, read),
      operations: new Picker("Operation", options.operations, read),
      devices: new Picker("Device", options.devices, read),
    };
    for (const input of [this.from, this.to, this.ranks]) input.addEventListener("change", read);
    const takeSpan = () => {
      const { from, to } = timelineSpan();
      this.from.value = secondsText(Math.max(from, 0), (to - from) / 10);
      this.to.value = secondsText(to, (to - from) / 10);
      read();
    };
    const title = "Limit every view to the time that the timeline shows";
    this.element = html(
      "div",
      { class: "filters", role: "search", "aria-label": "Filters" },
      html("strong", {}, "Filter"),
      html("span", { class: "field" }, "Time", this.from, "to", this.to, "s"),
      button("As in timeline", takeSpan, { title }),
      html("span", { class: "field ranks" }, "Ranks", this.ranks),
      ...Object.values(this.pickers).map((picker) => picker.element),
      this.reset,
      this.problem,
    );
  }

  chooseActors(ids: number[]): void {
    const ranks = ids.map((id) => this.job.actors[id].rank).filter((rank) => rank >= 0);
    this.ranks.value = rangesText(ranks);
    this.read();
  }

  clear(): void {
    if (!this.reset.hidden) this.restore(new URLSearchParams());
  }

  save(address: URLSearchParams): void {
    for (const [name, input] of Object.entries(this.fields)) {
      if (input.classList.contains("active")) address.set(name, input.value);
    }
    for (const [name, picker] of Object.entries(this.pickers)) {
      for (const value of picker.read()) address.append(name, value);
    }
  }

  restore(address: URLSearchParams): void {
    for (const [name, input] of Object.entries(this.fields)) input.value = address.get(name) ?? "";
    for (const [name, picker] of Object.entries(this.pickers)) picker.choose(address.getAll(name));
    this.read();
  }

  /** Else what is wrong with them. */
  private readRanks(): Ranges | string {
    const ranges = /^\s*all\s*$/i.test(this.ranks.value) ? [] : parseRanges(this.ranks.value);
    if (!ranges) return "Give ranks as a list, such as 0, 4-7.";
    const known = this.job.actors.map(({ rank }) => rank).filter((rank) => rank >= 0);
    const unknown = ranges.find((range) => !known.some((rank) => inRanges(rank, [range])));
    if (!unknown) return ranges;
    return `The job has no rank ${unknown[0]}${known.length > 0 ? `, only ${rangesText(known)}` : ""}.`;
  }

  /** A field that makes no sense filters nothing, and says so. */
  private read(): void {
    const { whole } = this.job;
    const [from, to] = [this.from, this.to].map(({ value, placeholder }) =>
      ["", placeholder].includes(value.trim()) ? undefined : parseTime(value),
    );
    const time = { from: from ?? 0, to: to ?? Math.max(whole.to, (from ?? 0) + 1) };
    const timeIsGood = time.from >= 0 && time.to > time.from && Number.isFinite(time.to);
    const ranks = this.readRanks();
    const ranksAreGood = typeof ranks !== "string";
    const { nodes, calls, transports, operations, devices } = this.pickers;
    this.filters = {
      time: timeIsGood && (from ?? to) !== undefined ? time : undefined,
      ranks: ranksAreGood ? ranks : [],
      nodes: nodes.read(),
      calls: calls.read(),
      transports: transports.read(),
      operations: operations.read(),
      devices: devices.read(),
    };
    for (const input of [this.from, this.to, this.ranks]) {
      input.setAttribute("aria-invalid", `${input === this.ranks ? !ranksAreGood : !timeIsGood}`);
      input.classList.toggle("active", input.value !== "");
    }
    this.problem.textContent =
      (timeIsGood ? "" : "Give two times such as 1.5 or 40ms, the earlier first. ") +
      (ranksAreGood ? "" : ranks);
    this.reset.hidden = !this.element.querySelector(".active");
    this.changed();
  }
}
