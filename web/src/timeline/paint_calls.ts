// A thread's lane: computation, MPI calls, gaps, and how its process ended.
import { Category, gapCauses, RowFlag, SeriesFlag } from "../data/vocabulary";
import { countText, durationText } from "../ui/format";
import { inkOn, mix, toRgb, type Rgb } from "../ui/palette";
import { callPhrase } from "./describe";
import { Density, omitted, shadeColours, shadeOf } from "./density";
import { tall, type Lane } from "./layout";
import { barOf, type Scene } from "./scene";

const narrowestBar = 2;

export class CallPainter {
  /** What the lanes had in view, for the legend. */
  readonly categories = new Set<number>();
  sawWait = false;
  longestSummary = 0;
  private readonly density: Density;
  private readonly colours: string[];
  private readonly rgbs: Rgb[];

  constructor(private readonly scene: Scene) {
    this.density = new Density(Math.ceil(scene.width));
    this.colours = shadeColours(scene.palette, scene.query.omitsCalls);
    this.rgbs = this.colours.map(toRgb);
  }

  paint(lane: Lane): void {
    const { scene, density } = this;
    const { job, query } = scene;
    const { rows, series } = job;
    const { track } = lane;
    const { top, height } = barOf(lane);
    this.paintLife(lane);
    density.clear();
    const x = (time: number) => scene.x(time);
    const bars: number[] = [];
    const summaries: number[] = [];
    for (let [i, end] = track.within(scene.span); i < end; i++) {
      if (track.ends[i] < scene.span.from) continue;
      const row = track.rows[i];
      const s = rows.series[row];
      const matches = query.matches[s] === 1;
      if (matches) this.categories.add(series.category[s]);
      const isSummary = rows.flags[row] & RowFlag.Summary;
      if (isSummary) {
        this.longestSummary = Math.max(this.longestSummary, rows.span[row]);
        if (rows.start[summaries.at(-1) ?? -1] !== rows.start[row]) summaries.push(row);
      }
      const isSpread = isSummary || series.flags[s] & SeriesFlag.Polls;
      // With room around it, even the shortest call gets a bar.
      const room = (rows.start[track.rows[i + 1]] - rows.start[track.rows[i - 1]]) * scene.scale;
      const standsAlone = !(room < 8) && lane.height >= tall;
      if (!isSpread && (rows.span[row] * scene.scale >= narrowestBar || standsAlone))
        bars.push(row);
      else density.addRow(job, row, matches, x);
    }
    if (height >= 6) density.drawStacked(scene.context, this.colours, top, height, 1.5);
    else density.drawMixed(scene.context, this.rgbs, top, height);
    for (const row of bars) this.paintBar(row, top, height);
    if (lane.height >= tall) this.underline(summaries, top + height + 2);
    if (lane.leads) this.paintEnd(lane);
  }

  private paintLife(lane: Lane): void {
    const { scene } = this;
    const { palette, job } = scene;
    const { actor, track } = lane;
    const { top, height } = barOf(lane);
    const hatched = (left: number, right: number, texts: string[]) => {
      scene.fill(palette.surface, left, right, top, height);
      scene.fill(scene.hatch(mix(palette.muted, palette.surface, 0.5)), left, right, top, height);
      if (lane.height < tall) return;
      scene.label(texts, left, right, top + height / 2, palette.muted, palette.surface);
    };
    if (!actor.process) return hatched(0, scene.width, ["no dump of this rank"]);
    // Of another thread it is known only that it lived between its calls.
    const [from, to] = lane.leads
      ? [actor.process.start, actor.process.end]
      : [job.rows.start[track.rows[0]], track.ends.at(-1) ?? 0];
    scene.fill(this.colours[Category.Computation], scene.edge(from), scene.edge(to), top, height);
    this.categories.add(Category.Computation);
    for (const gap of actor.process.gaps) {
      const [left, right] = [scene.edge(gap.start), scene.edge(gap.callsEnd)];
      if (gap.thread !== track.thread || right < 0 || left > scene.width) continue;
      const what = `${countText(gap.records, "record")} ${gapCauses[gap.cause]}`;
      hatched(left, Math.max(right, left + 1), [`gap: ${what}`, "gap"]);
    }
  }

  private paintBar(row: number, top: number, height: number): void {
    const { scene } = this;
    const { job, palette } = scene;
    const s = job.rows.series[row];
    const matches = scene.query.matches[s] === 1;
    const category = job.series.category[s];
    const colour = this.colours[matches ? category : omitted];
    const left = Math.floor(scene.edge(job.rows.start[row]));
    const right = Math.max(Math.round(scene.edge(job.endOf(row))), left + narrowestBar);
    scene.fill(colour, left, right, top, height);
    if (!matches) return;
    const awaited = job.awaited[row];
    const until = awaited < 0 ? left : Math.min(scene.edge(job.rows.start[awaited]), right - 2);
    const pale = this.colours[shadeOf(category, true)];
    if (until - left >= 1) {
      this.sawWait = true;
      scene.fill(pale, left, until, top, height);
      if (height >= 6) {
        scene.fill(scene.hatch(mix(colour, pale, 0.45)), left, until, top, height);
        scene.fill(colour, left, left + 1, top, height);
      }
    }
    if (job.rows.flags[row] & RowFlag.Failed) {
      scene.fill(palette.alarm, left - 2, right + 2, top - 4, 3);
      scene.fill(palette.alarm, left - 2, right + 2, top + height + 1, 3);
    }
    if (
      right - left > 5 &&
      until <= left &&
      job.rows.start[row] >= scene.span.from &&
      height >= 6
    ) {
      scene.fill(palette.surface, left - 0.5, left + 0.5, top, height); // Parts it from the last.
    }
    if (height < 12 || right - left < 30) return;
    const name = job.text(job.series.name[s]);
    const texts = [callPhrase(job, row), name, name.replace(/^MPI_/, "")];
    const y = top + height / 2;
    if (category === Category.Stuck) {
      texts.unshift(`${texts[0]}: not returned after ${durationText(job.rows.span[row])}`);
    }
    if (until - left > right - until) {
      texts.unshift(`${name} waits for ${job.actorOf(awaited).name}`);
      scene.label(texts, left, until, y, palette.ink, pale);
    } else {
      scene.label(texts, until, right, y, inkOn(colour));
    }
  }

  /** Marks the stretches that are held only as sums. */
  private underline(summaries: number[], y: number): void {
    const { scene } = this;
    const { context, job } = scene;
    context.beginPath();
    let reached = -Infinity;
    for (const row of summaries) {
      const left = scene.edge(job.rows.start[row]);
      if (left > reached + 3) context.moveTo(left, y);
      context.lineTo((reached = scene.edge(job.endOf(row))), y);
    }
    context.strokeStyle = scene.palette.muted;
    context.lineWidth = 2;
    context.setLineDash([2, 2]);
    context.stroke();
    context.setLineDash([]);
  }

  private paintEnd(lane: Lane): void {
    const { scene } = this;
    const { process } = lane.actor;
    if (!process || lane.height < tall) return;
    const x = scene.x(process.end);
    if (x < 0 || x > scene.width) return;
    const colour = process.failed ? scene.palette.alarm : scene.palette.muted;
    if (process.failed) scene.fill(colour, x - 1, x + 2, lane.top + 1, lane.height - 2);
    scene.label([process.ending], x + 2, scene.width, lane.top + lane.height / 2, colour);
  }
}
