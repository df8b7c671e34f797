// Sums by a path of names, as the tables that open show them.
import { entryOf } from "../data/job";
import type { Sums } from "../data/query";

export class Tally {
  count = 0;
  bytes = 0;
  time = 0;
  wholeTime = 0;
  readonly children = new Map<number | string, Tally>();

  /** `series` is the first one that was added, to take names from. */
  constructor(readonly series = 0) {}

  add(series: number, sums: Sums, ...keys: (number | string)[]): void {
    this.count += sums.count[series];
    this.bytes += sums.bytes[series];
    this.time += sums.time[series];
    this.wholeTime += (sums.wholeTime ?? sums.time)[series];
    const [key, ...rest] = keys;
    if (keys.length === 0) return;
    entryOf(this.children, key, () => new Tally(series)).add(series, sums, ...rest);
  }

  /** The largest first. */
  by(measure: "count" | "bytes" | "time"): Tally[] {
    return [...this.children.values()].sort((a, b) => b[measure] - a[measure] || b.count - a.count);
  }
}
