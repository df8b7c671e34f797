// The whole run by time window: the rate of calls, and each rank's share of time outside MPI.
import type { Actor, Job, Span } from "../data/job";
import type { Query } from "../data/query";
import { html, pointIn, prepare } from "../ui/dom";
import { durationText, shortCountText, valueText } from "../ui/format";
import { shadesOf, type Palette } from "../ui/palette";
import { Section, type View } from "../ui/section";
import { addTooltip, type Facts } from "../ui/tooltip";

const gutter = 124;
const rateTop = 20;
const rateHeight = 72;
const mapTop = rateTop + rateHeight + 30;
const tallestMap = 256;
const tallestRow = 18;

/** A row of the map. Where ranks share one, it shows the one that is most outside MPI. */
interface Row {
  actors: Actor[];
  cells: ({ actor: Actor; percent: number } | undefined)[];
}

const paceOf = (actor: Actor) => actor.process?.pace ?? [];

const rateText = (rate: number) =>
  rate < 100 ? valueText(Number(rate.toPrecision(2))) : shortCountText(rate);

function rowOf(actors: Actor[]): Row {
  const cells: Row["cells"] = [];
  for (const actor of actors) {
    paceOf(actor).forEach((step, at) => {
      if (step && step[1] > (cells[at]?.percent ?? -1)) cells[at] = { actor, percent: step[1] };
    });
  }
  return { actors, cells };
}

/** Of the ranks that have one. NaN if none has. */
function meanRate(actors: Actor[], at: number): number {
  const rates = actors.flatMap((actor) => paceOf(actor)[at]?.[0] ?? []);
  return rates.reduce((a, b) => a + b, 0) / rates.length;
}

export class Pace implements View {
  readonly section: Section;
  private readonly canvas = html("canvas", { role: "img", "aria-label": "The run by time window" });
  private readonly frame = html("div", {}, this.canvas);

  constructor(
    private readonly job: Job,
    private readonly choose: (span: Span) => void,
  ) {
    this.section = new Section("pace", "From start to end", [], [this.frame]);
  }

  show(query: Query, palette: Palette): void {
    const actors = query.actors.filter((actor) => paceOf(actor).some(Boolean));
    this.section.setScope("A rank that stays outside MPI while others do not keeps them waiting.", {
      text: "Estimated from totals by time window. Only the filters of rank and node apply.",
      partial: false,
    });
    this.section.setEmpty(actors.length === 0 && "No rank with such totals fits the filters.");
    if (actors.length === 0) return;
    const each = Math.ceil((2 * actors.length) / tallestMap);
    const rows = Array.from({ length: Math.ceil(actors.length / each) }, (_, row) =>
      rowOf(actors.slice(row * each, (row + 1) * each)),
    );
    const rates = paceOf(actors[0]).map((_, at) => meanRate(actors, at));
    const width = Math.max(this.frame.clientWidth - gutter, rates.length);
    const rowHeight = Math.min(Math.floor(tallestMap / rows.length), tallestRow);
    const bottom = mapTop + rows.length * rowHeight;
    const context = prepare(this.canvas, gutter + width, bottom + 22);
    context.font = `12px ${palette.font}`;
    const edge = (at: number) => gutter + Math.floor((at * width) / rates.length);
    drawRates(context, rates, edge, palette);
    this.drawMap(context, rows, rowHeight, edge, palette);
    this.drawTimes(context, width, bottom, palette);

    const stepAt = (event: MouseEvent) => {
      const at = Math.floor(((pointIn(this.canvas, event).x - gutter) / width) * rates.length);
      const length = this.job.whole.to / rates.length;
      return rates[at] >= 0 ? { at, from: at * length, to: (at + 1) * length } : undefined;
    };
    addTooltip(this.canvas, (event): Facts | undefined => {
      const step = stepAt(event);
      if (!step) return undefined;
      const row = Math.floor((pointIn(this.canvas, event).y - mapTop) / rowHeight);
      const cell = row >= 0 ? rows.at(row)?.cells[step.at] : undefined;
      return {
        title: `${durationText(step.from)} to ${durationText(step.to)}`,
        lines: [
          ["Calls per second", rateText(rates[step.at])],
          ["Outside MPI", cell ? `${cell.percent}% in ${cell.actor.name}` : ""],
        ],
      };
    });
    this.canvas.onclick = (event) => {
      const step = stepAt(event);
      if (step) this.choose(step);
    };
  }

  private drawMap(
    context: CanvasRenderingContext2D,
    rows: Row[],
    height: number,
    edge: (at: number) => number,
    palette: Palette,
  ): void {
    const colours = shadesOf(palette, 101);
    const title = "Time outside MPI, from 0% ";
    context.fillStyle = palette.muted;
    context.fillText(title, gutter, mapTop - 10);
    const key = gutter + context.measureText(title).width;
    context.fillText(" to 100%", key + colours.length, mapTop - 10);
    colours.forEach((colour, percent) => {
      context.fillStyle = colour;
      context.fillRect(key + percent, mapTop - 15, 2, 10);
    });
    const every = Math.ceil(tallestRow / height);
    const gap = height >= 8 ? 1 : 0;
    rows.forEach(({ actors, cells }, row) => {
      const top = mapTop + row * height;
      cells.forEach((cell, at) => {
        if (!cell) return;
        context.fillStyle = colours[cell.percent];
        context.fillRect(edge(at), top, edge(at + 1) - edge(at), height - gap);
      });
      context.fillStyle = palette.ink;
      if (row % every === 0) context.fillText(actors[0].name, 20, top + height / 2, gutter - 24);
    });
  }

  private drawTimes(
    context: CanvasRenderingContext2D,
    width: number,
    bottom: number,
    palette: Palette,
  ): void {
    const { whole, about } = this.job;
    context.fillStyle = palette.muted;
    for (const share of [0, 0.25, 0.5, 0.75, 1]) {
      context.textAlign = share === 0 ? "left" : share === 1 ? "right" : "center";
      context.fillText(durationText(share * whole.to), gutter + share * width, bottom + 12);
    }
    context.fillStyle = palette.alarm;
    context.textAlign = "left";
    for (const { moment, title } of about.findings) {
      if (moment === null) continue;
      const x = Math.round(gutter + (moment / whole.to) * width);
      context.fillRect(x - 1, rateTop, 2, rateHeight);
      context.fillRect(x - 1, mapTop, 2, bottom - mapTop);
      context.fillText(title, x + 6, rateTop + 8);
    }
  }
}

function drawRates(
  context: CanvasRenderingContext2D,
  rates: number[],
  edge: (at: number) => number,
  palette: Palette,
): void {
  // A burst of calls at the start would flatten all the rest.
  const sorted = rates.filter((rate) => rate >= 0).sort((a, b) => b - a);
  const most = Math.min(sorted[0], 1.5 * sorted[Math.floor(sorted.length / 16)]) || sorted[0] || 1;
  context.fillStyle = palette.muted;
  context.fillText("MPI calls per second, the mean of the ranks", gutter, rateTop - 10);
  context.textAlign = "right";
  context.fillText(
    `${rateText(most)}${sorted[0] > most ? " or more" : ""}`,
    gutter - 6,
    rateTop + 6,
  );
  context.fillText("0", gutter - 6, rateTop + rateHeight - 6);
  context.textAlign = "left";
  context.fillStyle = palette.line;
  context.fillRect(gutter, rateTop + rateHeight, edge(rates.length) - gutter, 1);
  context.fillStyle = palette.accent;
  rates.forEach((rate, at) => {
    if (!(rate > 0)) return;
    const height = Math.max(Math.min(rate / most, 1) * rateHeight, 1);
    context.fillRect(edge(at), rateTop + rateHeight - height, edge(at + 1) - edge(at) - 1, height);
  });
}
