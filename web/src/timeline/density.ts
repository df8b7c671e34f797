// Time by pixel and shade, for what is too short or too many to draw bar by bar.
import type { Job } from "../data/job";
import { Category, categoryNames } from "../data/vocabulary";
import { mix, mixRgb, toHex, type Palette, type Rgb } from "../ui/palette";

/** The shades are the categories, then each again while it waits, then what a filter leaves out. */
const waiting = categoryNames.length;
export const omitted = 2 * waiting;
const shades = omitted + 1;

export function shadeOf(category: number, waits: boolean): number {
  return category + (waits ? waiting : 0);
}

export function shadeColours(palette: Palette, omitsCalls: boolean): string[] {
  const { categories, surface } = palette;
  const colours = [...categories, ...categories.map((c) => mix(c, surface, 0.8)), palette.line];
  if (omitsCalls) colours[Category.Computation] = mix(categories[0], surface, 0.75);
  return colours;
}

export class Density {
  private readonly shares: Float32Array;
  private readonly used = new Set<number>();
  private first: number;
  private last = -1;

  constructor(readonly width: number) {
    this.shares = new Float32Array(width * shades);
    this.first = width;
  }

  clear(): void {
    for (const shade of this.used)
      this.shares.fill(0, shade * this.width, (shade + 1) * this.width);
    this.used.clear();
    this.first = this.width;
    this.last = -1;
  }

  /** Adds `share` of the time between two positions. Even no time at all leaves a trace. */
  add(shade: number, left: number, right: number, share: number): void {
    const first = Math.max(0, Math.floor(left));
    const last = Math.min(this.width - 1, Math.floor(right));
    if (first > last) return;
    this.used.add(shade);
    this.first = Math.min(this.first, first);
    this.last = Math.max(this.last, last);
    for (let x = first, at = shade * this.width + first; x <= last; x++, at++) {
      this.shares[at] += (Math.min(right, x + 1) - Math.max(left, x)) * share + 1e-9;
    }
  }

  /** Adds a call, or a summary of calls. `x` turns a time into a position. */
  addRow(job: Job, row: number, matches: boolean, x: (time: number) => number, weight = 1): void {
    const { rows } = job;
    const category = job.series.category[rows.series[row]];
    const share = rows.span[row] > 0 ? (weight * rows.time[row]) / rows.span[row] : 0;
    let left = x(rows.start[row]);
    if (matches && job.awaited[row] >= 0) {
      const until = x(rows.start[job.awaited[row]]);
      this.add(shadeOf(category, true), left, until, share);
      left = until;
    }
    this.add(matches ? category : omitted, left, x(job.endOf(row)), share);
  }

  /** Stacks the shades from the bottom. Each that is there at all gets `least` pixels. */
  drawStacked(
    context: CanvasRenderingContext2D,
    colours: string[],
    top: number,
    height: number,
    least: number,
  ): void {
    const filled = new Float32Array(this.width);
    for (const shade of [...this.used].sort((a, b) => a - b)) {
      context.fillStyle = colours[shade];
      let run = { from: 0, base: 0, size: 0 };
      for (let x = this.first; x <= this.last + 1; x++) {
        const share = x <= this.last ? this.shares[shade * this.width + x] : 0;
        const base = Math.round(2 * filled[x]) / 2;
        const wanted = share > 0 ? Math.max(share * height, base > 0 ? 0 : least) : 0;
        filled[x] += wanted;
        const size = wanted > 0 ? Math.min(Math.round(2 * filled[x]) / 2, height) - base : 0;
        if (size === run.size && base === run.base) continue;
        if (run.size > 0) {
          context.fillRect(run.from, top + height - run.base - run.size, x - run.from, run.size);
        }
        run = { from: x, base, size };
      }
    }
  }

  /** For a lane too thin to stack in: mixes the shades over the colour of computation. */
  drawMixed(context: CanvasRenderingContext2D, colours: Rgb[], top: number, height: number): void {
    const used = [...this.used];
    let run = { from: 0, colour: -1 };
    for (let x = this.first; x <= this.last + 1; x++) {
      let colour = -1;
      let [total, most] = [0, 0];
      for (const shade of x <= this.last ? used : []) {
        const share = this.shares[shade * this.width + x];
        total += share;
        if (share > most) [most, colour] = [share, shade];
      }
      // Sixteen levels of the shade with the most time make long runs.
      if (colour >= 0) colour = colour * 32 + Math.round(16 * Math.min(total, 1));
      if (colour === run.colour) continue;
      if (run.colour >= 0 && run.colour & 31) {
        const shade = colours[run.colour >> 5];
        context.fillStyle = toHex(mixRgb(colours[0], shade, (run.colour & 31) / 16));
        context.fillRect(run.from, top, x - run.from, height);
      }
      run = { from: x, colour };
    }
  }
}
