// The timeline's state: the span and the lanes in view, and what is selected.
import type { Actor, Job, Span } from "../data/job";
import { noFilters, Query } from "../data/query";
import type { Addressed } from "../ui/address";
import { button, Choice, html, prepare, setChildren } from "../ui/dom";
import { durationText, inRanges, instantText, parseRanges, rangesText } from "../ui/format";
import { readPalette, type Palette } from "../ui/palette";
import { Section, type View } from "../ui/section";
import { factsElement, type Facts } from "../ui/tooltip";
import { rowFacts } from "./describe";
import { axisHeight, paintAxis } from "./frame";
import { listen, type Actions } from "./gestures";
import { Layout, type Lane } from "./layout";
import { Overview } from "./overview";
import { paintLanes, type Chosen } from "./paint";
import { Numbers } from "./paint_details";
import { findMeetings, type Meeting } from "./paint_links";
import { pick } from "./pick";
import { openingPlace, type Place } from "./places";
import { Scene } from "./scene";
import { stepFrom } from "./steps";
import { Tracks } from "./tracks";

const shortestSpan = 50;
const hint =
  "Drag to pan, Shift-drag or Ctrl-wheel to zoom, click a rank to open UCP and UCT. " +
  "Keys: + − 0 ← → to move, N P ↑ ↓ to select, Enter to open.";

export class Timeline implements View, Actions, Addressed {
  readonly section: Section;
  span: Span;
  private readonly axis = html("canvas", { "aria-hidden": "true" });
  private readonly canvas = html("canvas");
  private readonly filler = html("div");
  private readonly frame = html(
    "div",
    { class: "lanes", tabindex: 0, role: "application", "aria-label": `Timeline. ${hint}` },
    this.canvas,
    this.filler,
  );
  private readonly legend = html("div", { class: "legend" });
  private readonly details = html("div", { class: "chosen", "aria-live": "polite" });
  private readonly overview: Overview;
  private readonly depth: Choice<"0" | "1" | "2">;
  private readonly heights: Choice<"fit" | "tall">;
  private readonly tracks: Tracks;
  private readonly numbers: Numbers;
  private readonly meetings: Meeting[];
  /** The ranks that the user has opened, or closed, against the choice for all. */
  private readonly toggled = new Set<number>();
  private query: Query;
  private palette = readPalette();
  private layout: Layout;
  private culprits = new Set<number>();
  private chosen?: Chosen;
  private stretching?: [number, number];
  private painting = 0;

  constructor(
    private readonly job: Job,
    private readonly changed: () => void,
  ) {
    this.span = job.whole;
    this.query = new Query(job, noFilters());
    this.tracks = new Tracks(job);
    this.numbers = new Numbers(job);
    this.meetings = findMeetings(job);
    this.overview = new Overview(job.whole, () => this.span, this.moveTo.bind(this));
    const rearrange = () => {
      this.toggled.clear();
      this.arrange();
    };
    this.depth = new Choice(
      "Layers",
      [
        ["0", "MPI"],
        ["1", "+ UCP"],
        ["2", "+ UCT"],
      ],
      "0",
      rearrange,
    );
    this.heights = new Choice(
      "Rows",
      [
        ["fit", "Fit"],
        ["tall", "Tall"],
      ],
      "fit",
      rearrange,
    );
    this.layout = new Layout([], this.tracks, { depthOf: () => 0, culprits: this.culprits });
    const zoom = (factor: number) => () => this.zoom(factor, this.width() / 2);
    const controls = [
      button("−", zoom(0.5), { "aria-label": "Zoom out" }),
      button("+", zoom(2), { "aria-label": "Zoom in" }),
      button("Whole run", () => this.showAll()),
      this.depth.element,
      job.actors.length > 16 && this.heights.element,
    ];
    const help = html("p", { class: "hint" }, hint);
    const body = [this.overview.element, this.axis, this.frame, this.legend, this.details, help];
    this.section = new Section("timeline", "Timeline", controls, body);
    listen(this.section.element, this.frame, this.canvas, this);
    this.frame.addEventListener("scroll", () => this.paintSoon());
  }

  show(query: Query, palette: Palette): void {
    const { time } = query.filters;
    const before = this.query.filters.time;
    if (time && (time.from !== before?.from || time.to !== before.to)) this.moveTo(time);
    this.query = query;
    this.palette = palette;
    this.section.setEmpty(query.actors.length === 0 && "No process fits the filters.");
    if (query.actors.length === 0) return this.section.setScope("", { text: "", partial: false });
    this.arrange();
    this.overview.measure(query, palette, this.gutter(), this.width());
    this.paint();
  }

  goTo({ span, culprits, row }: Place): void {
    this.culprits = new Set(culprits);
    this.moveTo(span);
    this.deselect();
    this.arrange();
    this.chooseRow(row ?? -1);
    const lane = this.chosen?.lane ?? this.layout.laneOf(culprits[0]);
    if (lane) this.scrollTo(lane);
  }

  save(address: URLSearchParams): void {
    address.set("span", `${Math.round(this.span.from)}_${Math.round(this.span.to)}`);
    if (this.chosen) address.set("call", `${this.chosen.lane.track.rows[this.chosen.index]}`);
    if (this.depth.value !== "0") address.set("layers", this.depth.value);
    if (this.heights.value !== "fit") address.set("rows", this.heights.value);
    if (this.toggled.size > 0) address.set("open", [...this.toggled].join("_"));
    if (this.culprits.size > 0)
      address.set("blamed", rangesText([...this.culprits]).replaceAll(" ", ""));
  }

  restore(address: URLSearchParams): void {
    const numbers = (name: string) => address.get(name)?.split("_").map(Number) ?? [];
    this.depth.select(address.get("layers"));
    this.heights.select(address.get("rows"));
    this.toggled.clear();
    for (const id of numbers("open")) this.toggled.add(id);
    const [from, to] = numbers("span");
    if (!(Number.isFinite(to - from) && to > from)) return this.goTo(openingPlace(this.job));
    const blamed = parseRanges(address.get("blamed") ?? "") ?? [];
    const culprits = [...this.job.actors.keys()].filter((id) => inRanges(id, blamed));
    this.goTo({ span: { from, to }, culprits, row: numbers("call").at(0) });
  }

  reveal(): void {
    this.section.element.scrollIntoView({ block: "nearest" });
    this.frame.focus({ preventScroll: true });
  }

  gutter(): number {
    return this.frame.clientWidth < 600 ? 84 : 124;
  }

  width(): number {
    return Math.max(this.frame.clientWidth - this.gutter(), 1);
  }

  zoom(factor: number, x: number): void {
    const length = Math.max((this.span.to - this.span.from) / factor, shortestSpan);
    const from = this.timeAt(x) - (length * x) / this.width();
    this.moveTo({ from, to: from + length });
  }

  pan(pixels: number): void {
    this.moveTo({ from: this.timeAt(-pixels), to: this.timeAt(this.width() - pixels) });
  }

  stretch(from: number, to: number, chosen: boolean): void {
    const [left, right] = from < to ? [from, to] : [to, from];
    this.stretching = chosen ? undefined : [left, right];
    this.moveTo(chosen ? { from: this.timeAt(left), to: this.timeAt(right) } : this.span);
  }

  showAll(): void {
    this.moveTo(this.job.whole);
  }

  factsAt(x: number, y: number): Facts | undefined {
    const lane = this.layout.laneAt(y + this.frame.scrollTop);
    if (!lane || x >= 0) return lane && this.pickAt(lane, x, y)?.facts;
    const { name, process } = lane.actor;
    if (!process) return { title: name, lines: [["", "It has left no readable dump."]] };
    const lines: Facts["lines"] = [
      ["Node", this.job.hostName(process.host)],
      ["Process", `${process.pid}, ${process.ending}`],
      ["CPUs", process.cpus],
      ["GPUs", process.gpus.map((gpu) => this.job.gpuName(gpu, false)).join(", ")],
    ];
    return { title: name, lines };
  }

  click(x: number, y: number): void {
    const lane = this.layout.laneAt(y + this.frame.scrollTop);
    if (lane && x < 0) return this.toggle(lane.actor);
    const index = lane && this.pickAt(lane, x, y)?.index;
    this.choose(lane && index !== undefined ? { lane, index } : undefined);
  }

  step(events: number, lanes: number): void {
    const next = stepFrom(this.job, this.layout, this.span, this.chosen, events, lanes);
    if (!next) return;
    this.choose(next);
    this.scrollTo(next.lane);
    const { rows, ends } = next.lane.track;
    const [start, end] = [this.job.rows.start[rows[next.index]], ends[next.index]];
    const { from, to } = this.span;
    const margin = (to - from) / 2;
    // To a call that is far away the view widens, so that the user sees how far.
    if (start > to)
      this.moveTo({ from: Math.min(start - margin, from + margin), to: start + margin });
    else if (end < from)
      this.moveTo({ from: end - margin, to: Math.max(end + margin, to - margin) });
  }

  toggleChosen(): void {
    if (this.chosen) this.toggle(this.chosen.lane.actor);
  }

  deselect(): void {
    this.choose(undefined);
  }

  private timeAt(x: number): number {
    return this.span.from + ((this.span.to - this.span.from) * x) / this.width();
  }

  private pickAt(lane: Lane, x: number, y: number) {
    const pixel = this.timeAt(1) - this.timeAt(0);
    return pick(this.job, lane, this.timeAt(x), y + this.frame.scrollTop - lane.top, pixel);
  }

  private chooseRow(row: number): void {
    if (!(row in this.job.rows.start)) return;
    for (const lane of this.layout.lanes) {
      const index = lane.actor === this.job.actorOf(row) ? lane.track.rows.indexOf(row) : -1;
      if (index >= 0) this.choose({ lane, index });
    }
  }

  private choose(chosen: Chosen | undefined): void {
    this.chosen = chosen;
    const { rows, ends } = chosen?.lane.track ?? {};
    const facts =
      chosen && rows && ends && rowFacts(this.job, rows[chosen.index], ends[chosen.index]);
    setChildren(this.details, [facts && factsElement(facts)]);
    this.paintSoon();
  }

  private toggle(actor: Actor): void {
    if (!this.toggled.delete(actor.id)) this.toggled.add(actor.id);
    this.arrange();
  }

  /** At least half of the span stays on the job. */
  private moveTo(span: Span): void {
    const end = this.job.whole.to;
    const length = Math.min(Math.max(span.to - span.from, shortestSpan), 1.5 * end + shortestSpan);
    const from = Math.max(-length / 10, Math.min(span.from, end - length / 2));
    this.span = { from, to: from + length };
    this.paintSoon();
  }

  private scrollTo(lane: Lane): void {
    const { scrollTop, clientHeight } = this.frame;
    if (lane.top >= scrollTop && lane.top + lane.height <= scrollTop + clientHeight) return;
    this.frame.scrollTop = lane.top - clientHeight / 2;
  }

  private arrange(): void {
    const room = Math.max(320, Math.min(innerHeight - 300, 1040));
    const all = Number(this.depth.value);
    this.layout = new Layout(this.query.actors, this.tracks, {
      fit: this.heights.value === "fit" ? room : undefined,
      depthOf: (actor) => (!this.toggled.has(actor.id) ? all : all > 0 ? 0 : 2),
      culprits: this.culprits,
    });
    const height = Math.min(this.layout.height, room);
    this.frame.style.height = `${height + 1}px`;
    this.canvas.style.height = `${height}px`;
    this.filler.style.height = `${this.layout.height - height}px`;
    const lane = this.layout.lanes.find((each) => each.track === this.chosen?.lane.track);
    this.choose(lane && this.chosen && { lane, index: this.chosen.index });
  }

  private paintSoon(): void {
    this.changed();
    this.painting ||= requestAnimationFrame(() => this.paint());
  }

  private paint(): void {
    cancelAnimationFrame(this.painting);
    this.painting = 0;
    const { query, palette, span, layout, numbers, meetings, culprits, chosen } = this;
    if (query.actors.length === 0) return;
    const [gutter, width] = [this.gutter(), this.width()];
    const { scrollTop: top, clientHeight: height } = this.frame;
    const sceneOn = (canvas: HTMLCanvasElement, canvasHeight: number, down: number) => {
      const context = prepare(canvas, gutter + width, canvasHeight);
      context.font = `11px ${palette.font}`;
      context.save();
      context.translate(gutter, -down);
      return new Scene(context, query, palette, span, width);
    };
    const axis = sceneOn(this.axis, axisHeight, 0);
    paintAxis(axis);
    axis.context.restore();
    const scene = sceneOn(this.canvas, height, top);
    const drawn = paintLanes(scene, {
      layout,
      numbers,
      meetings,
      culprits,
      chosen,
      gutter,
      top,
      height,
    });
    if (this.stretching) scene.fill(`${palette.accent}40`, ...this.stretching, top, height);
    scene.context.restore();
    this.overview.paint(span, palette);
    setChildren(this.legend, drawn.legend);
    Object.assign(this.frame.dataset, { from: span.from, to: span.to, arrows: drawn.arrows });
    this.describe(drawn.summarised);
  }

  private describe(summarised: boolean): void {
    const { from, to } = this.span;
    const { clockError } = this.job.about;
    const doubts = [false, true].flatMap((ofAnnotations) =>
      this.query.gapSentences(ofAnnotations, this.job.whole),
    );
    if (summarised)
      doubts.push(
        "Some of these calls are held only as sums; for all of them, write a report with --since and --until.",
      );
    this.section.setScope(
      `${durationText(to - from)} from ${instantText(Math.max(from, 0), to - from)} after the job's start.` +
        (clockError > 0 ? ` The nodes' clocks agree to within ${durationText(clockError)}.` : ""),
      { text: doubts.join(" "), partial: true },
    );
  }
}
