// What joins lanes: messages, late arrivals at collectives, and calls that still wait for a peer.
import { entryOf, type Job } from "../data/job";
import { Category, Kind, RowFlag } from "../data/vocabulary";
import { durationText } from "../ui/format";
import { inkOn } from "../ui/palette";
import { tall, type Lane, type Layout } from "./layout";
import { barOf, type Scene } from "./scene";

/** A collective whose members waited for one of them. */
export interface Meeting {
  late: number;
  waiters: number[];
  /** When the first of them came. */
  first: number;
}

/** In the order of time. */
export function findMeetings(job: Job): Meeting[] {
  const { rows, series, waits } = job;
  const meetings = new Map<number, Meeting>();
  waits.from.forEach((row, i) => {
    const category = series.category[rows.series[row]];
    if (category !== Category.Collective && category !== Category.Io) return;
    const late = waits.to[i];
    const meeting = entryOf(meetings, late, () => ({ late, waiters: [], first: Infinity }));
    meeting.waiters.push(row);
    meeting.first = Math.min(meeting.first, rows.start[row]);
  });
  return [...meetings.values()].sort((a, b) => a.first - b.first);
}

const mostArrows = 1500;
const mostStuckArrows = 32;
const leastLateness = 12; // In pixels.

const middleOf = (lane: Lane) => lane.top + lane.height / 2;

export class LinkPainter {
  arrows = 0;
  /** Messages in view that were too many to draw. */
  hidden = 0;
  sawLate = false;
  sawStuck = false;

  constructor(
    private readonly scene: Scene,
    private readonly layout: Layout,
  ) {}

  private laneOf(row: number): Lane | undefined {
    const { rows, series } = this.scene.job;
    return this.layout.laneOf(series.actor[rows.series[row]], series.thread[rows.series[row]]);
  }

  private addArrow(lines: Path2D, heads: Path2D, [x0, y0, x1, y1]: number[], size: number): void {
    // A canvas loses precision far outside its frame.
    const cut = (x: number) => Math.max(-1000, Math.min(x, this.scene.width + 1000));
    const yAt = (x: number) => (x1 === x0 ? y0 : y0 + ((y1 - y0) * (x - x0)) / (x1 - x0));
    lines.moveTo(cut(x0), yAt(cut(x0)));
    lines.lineTo(cut(x1), cut(x1) === x1 ? y1 : yAt(cut(x1)));
    if (cut(x1) !== x1) return;
    const angle = Math.atan2(y1 - y0, x1 - x0);
    heads.moveTo(x1, y1);
    for (const turn of [angle - 0.42, angle + 0.42]) {
      heads.lineTo(x1 - size * Math.cos(turn), y1 - size * Math.sin(turn));
    }
    heads.closePath();
  }

  private stroke(lines: Path2D, heads: Path2D, colour: string, width: number): void {
    const { context } = this.scene;
    context.fillStyle = context.strokeStyle = colour;
    context.lineWidth = width;
    context.stroke(lines);
    context.fill(heads);
    context.setLineDash([]);
    context.globalAlpha = 1;
  }

  /** Those of the `chosen` row stand out. */
  paintMessages(chosen: number): void {
    const { scene } = this;
    const { job, query, span, palette } = scene;
    const { rows, series, messages } = job;
    const visible: number[] = [];
    const own: number[] = [];
    const isChosen = (row: number) =>
      chosen >= 0 &&
      job.actorOf(row) === job.actorOf(chosen) &&
      rows.start[row] >= rows.start[chosen] &&
      job.endOf(row) <= job.endOf(chosen);
    for (let i = 0; i < messages.from.length; i++) {
      const [send, receive] = [messages.from[i], messages.to[i]];
      if (rows.start[send] > span.to || job.endOf(receive) < span.from) continue;
      const [s, r] = [rows.series[send], rows.series[receive]];
      if (!query.shown[series.actor[s]] || !query.shown[series.actor[r]]) continue;
      if (query.matches[s] || query.matches[r]) visible.push(i);
      if (own.length < mostArrows && (isChosen(send) || isChosen(receive))) own.push(i);
    }
    this.hidden = visible.length > mostArrows ? visible.length : 0;
    this.arrows = visible.length - this.hidden;
    const draw = (indexes: number[], colour: string, width: number) => {
      const [lines, heads] = [new Path2D(), new Path2D()];
      for (const i of indexes) {
        const [from, to] = [this.laneOf(messages.from[i]), this.laneOf(messages.to[i])];
        if (!from || !to) continue;
        const [x0, x1] = [
          scene.x(rows.start[messages.from[i]]),
          scene.x(job.endOf(messages.to[i])),
        ];
        const inset = (lane: Lane) => (Math.sign(to.top - from.top) * barOf(lane).height) / 2;
        const ends = [x0, middleOf(from) + inset(from) / 2, x1, middleOf(to) - inset(to) / 2];
        this.addArrow(lines, heads, ends, to.height >= tall ? 7 : 3);
      }
      this.stroke(lines, heads, colour, width);
    };
    scene.context.globalAlpha = Math.max(0.2, Math.min(0.85, 8 / Math.sqrt(this.arrows)));
    draw(this.hidden > 0 ? [] : visible, palette.ink, this.arrows > 100 ? 0.75 : 1.1);
    draw(own, palette.accent, 2);
  }

  paintMeetings(meetings: Meeting[]): void {
    const { scene } = this;
    const { job, context, palette } = scene;
    for (const { late, waiters, first } of meetings) {
      const arrival = job.rows.start[late];
      const x = Math.floor(scene.x(arrival)) + 0.5;
      const lateness = (arrival - first) * scene.scale;
      if (x < 0 || x > scene.width || lateness < leastLateness) continue;
      const lane = this.laneOf(late);
      if (!lane || !scene.query.matches[job.rows.series[late]]) continue;
      this.sawLate = true;
      const lanes = [lane, ...waiters.flatMap((row) => this.laneOf(row) ?? [])];
      const top = lanes.reduce((least, each) => Math.min(least, each.top), Infinity);
      const bottom = lanes.reduce((most, each) => Math.max(most, each.top + each.height), 0);
      scene.fill(palette.alarm, x - 0.5, x + 0.5, top + 2, bottom - top - 4);
      const bar = barOf(lane);
      const tip = bar.top + Math.min(bar.height / 4, 4);
      context.fill(new Path2D(`M${x} ${tip}l-6 -9h12z`));
      if (lane.height < tall) continue;
      const amount = durationText(arrival - first);
      const text = [`${lane.actor.name} is ${amount} late`, `${amount} late`, `+${amount}`].find(
        (each) => context.measureText(each).width + 18 < Math.min(lateness, x),
      );
      if (!text) continue;
      const left = x - context.measureText(text).width - 14;
      context.beginPath();
      context.roundRect(left, middleOf(lane) - 8, x - left - 4, 16, 3);
      context.fill();
      scene.label([text], left, x, middleOf(lane), inkOn(palette.alarm));
    }
  }

  /** From each call that has not returned to the rank that it names. */
  paintStuck(): void {
    const { scene, layout } = this;
    const { job, span } = scene;
    const { rows, series } = job;
    const waiting = layout.lanes.flatMap((lane) => {
      const row = lane.track.kind === "calls" ? (lane.track.rows.at(-1) ?? -1) : -1;
      if (!(rows.flags[row] & RowFlag.Unfinished) || !scene.query.matches[rows.series[row]])
        return [];
      if (rows.start[row] >= span.to || job.endOf(row) <= span.from) return [];
      const isMessage = series.kind[rows.series[row]] === Kind.Call && rows.number[row] === 0; // Not a root.
      const ranks = [
        ...(isMessage ? [rows.peer[job.receiveOf(row) ?? row], rows.peer[row]] : []),
        ...job.requestsOf(row).map(({ peer }) => peer),
      ];
      return [...new Set(ranks)].filter((rank) => rank >= 0).map((rank) => ({ lane, row, rank }));
    });
    if (waiting.length > mostStuckArrows) return;
    const [lines, heads] = [new Path2D(), new Path2D()];
    waiting.forEach(({ lane, row, rank }, i) => {
      const peer = job.actors.find((actor) => actor.rank === rank);
      const to = peer && layout.laneOf(peer.id);
      if (!to || to === lane) return;
      const right = Math.min(scene.x(job.endOf(row)), scene.width);
      const x = Math.max(right - 28 - 18 * i, scene.x(rows.start[row]) + 4);
      this.addArrow(lines, heads, [x, middleOf(lane), x, middleOf(to)], 9);
      heads.moveTo(x + 3, middleOf(lane));
      heads.arc(x, middleOf(lane), 3, 0, 2 * Math.PI);
      this.sawStuck = true;
    });
    scene.context.setLineDash([4, 2]);
    this.stroke(lines, heads, scene.palette.ink, 1.5);
  }
}
