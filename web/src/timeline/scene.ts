// What the painters of one frame share.
import type { Job, Span } from "../data/job";
import type { Query } from "../data/query";
import type { Palette } from "../ui/palette";
import { tall, type Lane } from "./layout";

export class Scene {
  readonly job: Job;
  /** Pixels for each nanosecond. */
  readonly scale: number;
  private readonly patterns = new Map<string, CanvasPattern | string>();

  /** The context's origin is the span's start at the top of the first lane. */
  constructor(
    readonly context: CanvasRenderingContext2D,
    readonly query: Query,
    readonly palette: Palette,
    readonly span: Span,
    readonly width: number,
  ) {
    this.job = query.job;
    this.scale = width / (span.to - span.from);
  }

  x(time: number): number {
    return (time - this.span.from) * this.scale;
  }

  /** Cut to the frame, since a canvas loses precision far outside. */
  edge(time: number): number {
    return Math.max(-2, Math.min(this.x(time), this.width + 2));
  }

  fill(style: string | CanvasPattern, left: number, right: number, top: number, height: number) {
    this.context.fillStyle = style;
    this.context.fillRect(left, top, right - left, height);
  }

  hatch(colour: string): CanvasPattern | string {
    let pattern = this.patterns.get(colour);
    if (pattern) return pattern;
    const tile = Object.assign(document.createElement("canvas"), { width: 7, height: 7 });
    const context = tile.getContext("2d");
    if (!context) return colour;
    context.strokeStyle = colour;
    context.stroke(new Path2D("M-1 8L8 -1M-1 1L1 -1M6 8L8 6"));
    pattern = this.context.createPattern(tile, "repeat") ?? colour;
    this.patterns.set(colour, pattern);
    return pattern;
  }

  /** Writes the first of the texts that fits, and returns its width. */
  label(
    texts: string[],
    left: number,
    right: number,
    y: number,
    colour: string,
    plate = "",
  ): number {
    const from = Math.max(left, 0) + 5;
    const room = Math.min(right, this.width) - from - 3;
    const { context } = this;
    for (const text of room < 12 ? [] : texts) {
      if (text.length * 4 > room) continue;
      const { width } = context.measureText(text);
      if (width > room) continue;
      if (plate) this.fill(plate, from - 2, from + width + 2, y - 7, 14);
      context.fillStyle = colour;
      context.fillText(text, from, y + 0.5);
      return width;
    }
    return 0;
  }
}

/** The part of a lane that its bars fill. */
export function barOf(lane: Lane): { top: number; height: number } {
  const margin = lane.height >= tall ? Math.round(lane.height / 5) : lane.height >= 4 ? 0.5 : 0;
  return { top: lane.top + Math.floor(margin), height: lane.height - 2 * margin };
}
