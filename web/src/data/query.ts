// The filters, and the sums that they leave. Every view draws from one Query.
import { countText, durationText, inRanges, instantText, type Ranges } from "../ui/format";
import { overlap, type Actor, type Job, type Span } from "./job";
import { gapCauses, Kind, RowFlag, SeriesFlag, wrapped } from "./vocabulary";

/** An empty list or set lets everything through. */
export interface Filters {
  time?: Span;
  ranks: Ranges;
  nodes: Set<string>;
  calls: Set<string>;
  transports: Set<string>;
  operations: Set<string>;
  /** UCX's names of devices, and GPUs' UUIDs. */
  devices: Set<string>;
}

export function noFilters(): Filters {
  return {
    ranks: [],
    nodes: new Set(),
    calls: new Set(),
    transports: new Set(),
    operations: new Set(),
    devices: new Set(),
  };
}

/** The job's tables count the whole run, but cannot be cut by time or by every other filter. */
export type Source = "lifetime" | "history";

export interface Sums {
  count: Float64Array;
  bytes: Float64Array;
  time: Float64Array;
  /** The whole time of the events in `count`, where a filter of time makes it differ. */
  wholeTime?: Float64Array;
}

function admits(set: Set<string>, name: string): boolean {
  return set.size === 0 || set.has(name);
}

export class Query {
  /** By actor. */
  readonly shown: Uint8Array;
  readonly actors: Actor[];
  /** By series: whether it passes the filters other than those of time, rank and node. */
  readonly matches: Uint8Array;
  /** Whether a filter asks about UCT operations. */
  readonly byPath: boolean;
  readonly byDevice: boolean;
  private history?: Sums;
  /** The longest summary that an end of the time filter cuts. */
  private blur = 0;

  constructor(
    readonly job: Job,
    readonly filters: Filters,
  ) {
    this.actors = job.ordered.filter(
      (actor) =>
        (filters.ranks.length === 0 || inRanges(actor.rank, filters.ranks)) &&
        admits(filters.nodes, job.hostName(actor.process?.host ?? -1)),
    );
    this.shown = new Uint8Array(job.actors.length);
    for (const actor of this.actors) this.shown[actor.id] = 1;
    const gpus = job.about.gpus.map((gpu) => filters.devices.has(gpu.uuid));
    const adapters = filters.devices.size - gpus.filter(Boolean).length;
    this.byDevice = filters.devices.size > 0;
    this.byPath = filters.transports.size + filters.operations.size + adapters > 0;
    this.matches = this.match(gpus);
  }

  /** Whether some calls are left out, so that the time between the others is not computation. */
  get omitsCalls(): boolean {
    return this.filters.calls.size > 0 || this.byPath || this.byDevice;
  }

  get window(): Span {
    return this.filters.time ?? this.job.whole;
  }

  sourceOf(topic: "calls" | "messages" | "operations"): Source {
    const { time, calls } = this.filters;
    const beyondTables = {
      calls: this.byPath || this.byDevice,
      messages: this.byPath || calls.size > 0,
      operations: calls.size > 0,
    };
    return time || beyondTables[topic] ? "history" : "lifetime";
  }

  /**
   * Visits each series that has something left after all filters. With `eitherEnd`, it is enough
   * that the filters of rank and node let its peer through.
   */
  each(source: Source, visit: (series: number, sums: Sums) => void, eitherEnd = false): void {
    const { flags, actor, peer } = this.job.series;
    const sums = source === "lifetime" ? this.job.series : (this.history ??= this.sumRows());
    const wanted = source === "lifetime" ? SeriesFlag.Lifetime : 0;
    for (let s = 0; s < flags.length; s++) {
      if ((flags[s] & (SeriesFlag.Lifetime | SeriesFlag.Completion)) !== wanted) continue;
      if (!this.matches[s] || (sums.count[s] === 0 && sums.time[s] === 0)) continue;
      if (this.shown[actor[s]] || (eitherEnd && peer[s] >= 0 && this.shown[peer[s]])) {
        visit(s, sums);
      }
    }
  }

  /** What a view from this source covers, and how exactly. Ask after `each`. */
  scope(source: Source, ofAnnotations = false): { text: string; partial: boolean } {
    if (source === "lifetime") return { text: "Exact totals of the whole run.", partial: false };
    const { from, to } = this.window;
    const at = (time: number) => instantText(time, to - from);
    const doubts = this.gapSentences(ofAnnotations);
    if (this.blur > 0) {
      doubts.push(`Both ends are estimated from steps of up to ${durationText(this.blur)}.`);
    }
    if (this.actors.some((actor) => actor.process?.mergedPeers)) {
      doubts.push("Ranks with very many peers have some of them counted as unknown.");
    }
    const when = this.filters.time ? `from ${at(from)} to ${at(to)}` : "of the whole run";
    const whole = doubts.length === 0 ? "All events" : "The recorded events";
    const lead = this.filters.time || doubts.length === 0 ? `${whole} ${when}.` : "";
    return { text: [lead, ...doubts].join(" ").trim(), partial: doubts.length > 0 };
  }

  gapSentences(ofAnnotations: boolean, span = this.window): string[] {
    const lost = gapCauses.map(() => 0);
    let wholeSince = 0;
    for (const gap of this.actors.flatMap((actor) => actor.process?.gaps ?? [])) {
      if ((gap.thread === 0) !== ofAnnotations || gap.end < span.from || gap.start > span.to) {
        continue;
      }
      lost[gap.cause] += gap.records;
      if (gap.cause === wrapped) wholeSince = Math.max(wholeSince, gap.end);
    }
    const end = this.job.whole.to;
    const at = (time: number) => instantText(time, end - wholeSince);
    return lost.flatMap((records, cause) => {
      if (records === 0) return [];
      const missing = `${countText(records, "record")} ${gapCauses[cause]}`;
      const whose = ofAnnotations ? " of the annotations" : "";
      if (cause !== wrapped) return `The record${whose} has gaps: ${missing}.`;
      return (
        `The rings${whose} have wrapped, so this covers only ${at(wholeSince)} to ${at(end)} in full, ` +
        `the last ${durationText(end - wholeSince)} of the run (${missing}). ` +
        "run --trace keeps all of it."
      );
    });
  }

  private match(gpus: boolean[]): Uint8Array {
    const { calls, transports, operations, devices } = this.filters;
    const { series, paths, about } = this.job;
    const matches = new Uint8Array(series.kind.length).fill(1);
    if (!this.omitsCalls) return matches;
    const fits = (path: number) =>
      admits(transports, paths[path].transport) && admits(operations, paths[path].operation);
    const anyPath = transports.size + operations.size === 0;
    const onAnyDevice = about.routes.map((route) => anyPath || route.some(fits));
    const onDevice = about.routes.map((route) =>
      route.some((path) => fits(path) && devices.has(paths[path].device)),
    );
    for (let s = 0; s < matches.length; s++) {
      if (series.kind[s] === Kind.Region || series.kind[s] >= Kind.Point) continue;
      const onGpu = gpus[series.gpu[s]] || gpus[series.farGpu[s]];
      const routes = devices.size === 0 || onGpu ? onAnyDevice : onDevice;
      matches[s] = Number(routes[series.route[s]] && admits(calls, about.strings[series.call[s]]));
    }
    return matches;
  }

  /** An event counts where it begins, and its time wherever it lasts. Summaries count in part. */
  private sumRows(): Sums {
    const { rows, series } = this.job;
    const { length } = series.kind;
    const sums = {
      count: new Float64Array(length),
      bytes: new Float64Array(length),
      time: new Float64Array(length),
      wholeTime: new Float64Array(length),
    };
    const span = this.filters.time ?? { from: 0, to: Infinity };
    for (let row = 0; row < rows.start.length; row++) {
      const start = rows.start[row];
      const end = start + rows.span[row];
      if (end < span.from || start > span.to) continue;
      const s = rows.series[row];
      const share = end > start ? overlap(start, end, span) / (end - start) : 1;
      let counted = Number(start >= span.from);
      if (rows.flags[row] & RowFlag.Summary || series.flags[s] & SeriesFlag.Polls) {
        counted = share;
        if (share > 0 && share < 1) this.blur = Math.max(this.blur, end - start);
      }
      sums.count[s] += rows.count[row] * counted;
      sums.bytes[s] += rows.bytes[row] * counted;
      sums.time[s] += rows.time[row] * share;
      sums.wholeTime[s] += rows.time[row] * counted;
    }
    return sums;
  }
}
