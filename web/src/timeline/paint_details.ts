// The lanes below a thread's calls: regions, points, and all layers but MPI.
import type { Job } from "../data/job";
import { Kind, protocolNames, RowFlag, SeriesFlag } from "../data/vocabulary";
import { durationText, sizeText, valueText } from "../ui/format";
import { inkOn, mix } from "../ui/palette";
import { regionHeight, type Lane } from "./layout";
import type { Scene } from "./scene";

/** Numbers that stay the same wherever the timeline is. */
export class Numbers {
  /** By the string of their label, from 1. */
  readonly points = new Map<number, number>();
  readonly regions = new Map<number, number>();
  readonly transports: string[];

  constructor(job: Job) {
    const { kind, name } = job.series;
    for (let s = 0; s < kind.length; s++) {
      if (kind[s] !== Kind.Point && kind[s] !== Kind.Region) continue;
      const numbers = kind[s] === Kind.Point ? this.points : this.regions;
      if (!numbers.has(name[s])) numbers.set(name[s], numbers.size + 1);
    }
    this.transports = [...new Set(job.paths.slice(1).map((path) => path.transport))];
  }
}

export class DetailPainter {
  /** What the lanes had in view, for the legend. */
  readonly colours = new Map<string, string>();
  readonly points = new Map<number, string>();
  sawGap = false;

  constructor(
    private readonly scene: Scene,
    private readonly numbers: Numbers,
  ) {}

  paint(lane: Lane): void {
    this.paintGaps(lane);
    if (lane.track.kind === "regions") this.paintRegions(lane);
    else if (lane.track.kind === "marks") this.paintMarks(lane);
    else this.paintOperations(lane);
  }

  private various(index: number): string {
    const { various } = this.scene.palette;
    return various[Math.max(index, 0) % various.length];
  }

  private paintGaps({ actor, track, top, height }: Lane): void {
    const { scene } = this;
    const thread = track.kind === "regions" || track.kind === "marks" ? 0 : track.thread;
    for (const gap of actor.process?.gaps ?? []) {
      const [left, right] = [scene.edge(gap.start), scene.edge(gap.end)];
      if (gap.thread !== thread || right < 0 || left > scene.width) continue;
      scene.fill(scene.hatch(scene.palette.line), left, right, top + 2, height - 4);
      this.sawGap = true;
    }
  }

  private paintRegions({ track, top }: Lane): void {
    const { scene } = this;
    const { job, palette } = scene;
    const { rows } = job;
    const reached = new Array<number>(track.levels).fill(-Infinity);
    for (let [i, end] = track.within(scene.span); i < end; i++) {
      const row = track.rows[i];
      const level = track.level[i];
      const left = Math.floor(scene.edge(rows.start[row]));
      const right = Math.max(Math.round(scene.edge(track.ends[i])), left + 1);
      if (track.ends[i] < scene.span.from || (right - left === 1 && reached[level] === right))
        continue;
      reached[level] = right;
      const name = job.series.name[rows.series[row]];
      const hue = this.various((this.numbers.regions.get(name) ?? 0) + 3);
      const colour = mix(hue, palette.surface, 0.55);
      const isSummary = rows.flags[row] & RowFlag.Summary;
      const share = isSummary ? Math.min(rows.time[row] / (rows.span[row] || 1), 1) : 1;
      const height = Math.max(share * (regionHeight - 1), 1);
      const bottom = top + (level + 1) * regionHeight - 1;
      scene.fill(colour, left, right, bottom - height, height);
      this.colours.set(job.text(name), colour);
      if (isSummary || right - left < 4) continue;
      scene.fill(hue, left, left + 1, bottom - height, height);
      const texts = [`${job.text(name)} · ${durationText(rows.span[row])}`, job.text(name)];
      scene.label(texts, left, right, bottom - height / 2, inkOn(colour));
    }
  }

  /** A point is a box with its label's number. One that would cover another is only a tick. */
  private paintMarks({ track, top, height }: Lane): void {
    const { scene } = this;
    const { job, palette, context } = scene;
    const { rows, series } = job;
    let [boxed, ticked] = [-Infinity, -Infinity];
    for (let [i, end] = track.within(scene.span); i < end; i++) {
      const row = track.rows[i];
      const s = rows.series[row];
      const x = Math.floor(scene.edge(rows.start[row]));
      if (rows.flags[row] & RowFlag.Summary) {
        const right = Math.max(scene.edge(track.ends[i]), x + 1);
        scene.fill(palette.muted, x, right, top + height - 5, 2);
        continue;
      }
      if (x > ticked) scene.fill(palette.ink, x, (ticked = x) + 1, top, x > boxed ? height - 2 : 3);
      if (x <= boxed) continue;
      const name = job.text(series.name[s]);
      const number = series.kind[s] === Kind.Point && this.numbers.points.get(series.name[s]);
      if (number) this.points.set(number, name);
      const text = number ? `${number}` : "≡";
      boxed = x + Math.ceil(context.measureText(text).width) + 8;
      scene.fill(palette.ink, x, boxed, top + 3, height - 5);
      scene.fill(palette.surface, x + 1, boxed - 1, top + 4, height - 7);
      context.fillStyle = palette.ink;
      context.fillText(text, x + 4, top + height / 2 + 1);
      const exact = job.text(rows.number[row]);
      const value = number && /\.\d{7}/.test(exact) ? valueText(Number(exact)) : exact;
      const next = i + 1 < end ? scene.x(rows.start[track.rows[i + 1]]) : scene.width;
      const texts = number ? [`${name} = ${value}`, value] : [`${name}: ${value}`, name];
      scene.label(texts, boxed - 1, next, top + height / 2 + 0.5, palette.muted);
    }
  }

  /** UCP by protocol, UCT by transport, and other layers by name. */
  private colourOf(s: number): string {
    const { job, palette, query } = this.scene;
    if (!query.matches[s]) return palette.line;
    const { transport } = job.pathOf(s);
    const protocol = job.series.protocol[s];
    const layer = job.series.layer[s];
    const [name, colour] = layer
      ? [job.text(layer), this.various(layer)]
      : job.series.kind[s] === Kind.Uct
        ? [`UCT ${transport}`, this.various(this.numbers.transports.indexOf(transport) + 2)]
        : [`UCP ${protocol ? protocolNames[protocol] : "other"}`, palette.protocols[protocol]];
    this.colours.set(name, colour);
    return colour;
  }

  private textsOf(row: number): string[] {
    const { job } = this.scene;
    const s = job.rows.series[row];
    const name = job.text(job.series.name[s]).replace(/^uc[pt]_(ep_)?/, "");
    const sized = job.rows.bytes[row] > 0 ? `${name} ${sizeText(job.rows.bytes[row])}` : name;
    const handler = job.text(job.series.handler[s]).replace(/^ucp_|_handler$/g, "");
    const protocol = job.series.protocol[s] ? protocolNames[job.series.protocol[s]] : "";
    const more = job.series.kind[s] === Kind.Uct ? [handler, job.pathOf(s).transport] : [protocol];
    return [[sized, ...more].filter(Boolean).join(" · "), sized, name];
  }

  /** Each is a tick, with a line to its completion if it was in flight. */
  private paintOperations({ track, top, height }: Lane): void {
    const { scene } = this;
    const { rows, series } = scene.job;
    const colours = new Map<number, string>();
    const ticks: [x: number, row: number][] = [];
    for (let [i, end] = track.within(scene.span); i < end; i++) {
      const row = track.rows[i];
      const s = rows.series[row];
      if (track.ends[i] < scene.span.from || series.flags[s] & SeriesFlag.Completion) continue;
      const left = Math.floor(scene.edge(rows.start[row]));
      const right = scene.edge(track.ends[i]);
      const colour = colours.get(s) ?? this.colourOf(s);
      colours.set(s, colour);
      if (rows.flags[row] & RowFlag.Summary) {
        scene.context.globalAlpha = 0.35;
        scene.fill(colour, left, Math.max(right, left + 1), top + 7, height - 14);
        scene.context.globalAlpha = 1;
        continue;
      }
      if (right - left > 2) scene.fill(colour, left, right, top + 16 + 3 * track.level[i], 2);
      if (left < 0 || ticks.at(-1)?.[0] === left) continue;
      scene.fill(colour, left, left + 2, top + 2, right - left > 2 ? 16 + 3 * track.level[i] : 14);
      if (scene.query.matches[s]) ticks.push([left, row]);
    }
    ticks.forEach(([x, row], i) => {
      const next = ticks.at(i + 1)?.[0] ?? scene.width;
      if (next - x > 40) scene.label(this.textsOf(row), x, next, top + 8, scene.palette.ink);
    });
  }
}
