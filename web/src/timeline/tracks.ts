// A process's rows, sorted into what each lane draws.
import { entryOf, type Actor, type Job, type Span } from "../data/job";
import { Kind, RowFlag, SeriesFlag } from "../data/vocabulary";

export type TrackKind = "regions" | "marks" | "calls" | "ucp" | "uct" | "other";

const trackOfKind: (TrackKind | undefined)[] = [
  "regions",
  "calls",
  undefined,
  "ucp",
  "uct",
  "other",
  "marks",
  "marks",
];
const trackOrder: TrackKind[] = ["calls", "regions", "marks", "other", "ucp", "uct"];
const mostLevels = { regions: 6, operations: 3 };

export class Track {
  readonly rows: number[] = [];
  /** Beside `rows`. An operation that was in flight ends at its completion. */
  ends: number[] = [];
  /** Where bars overlap: how far down each lies. */
  level: number[] = [];
  levels = 1;
  /** The latest end so far, which unlike the ends is sorted. */
  private reach: number[] = [];

  constructor(
    private readonly job: Job,
    readonly kind: TrackKind,
    readonly thread: number,
    /** The name that the dump gives to the layer of an "other" track. */
    readonly layer: string,
  ) {}

  /** The indexes from the first row that may reach into the span to the first that begins after. */
  within(span: Span): [number, number] {
    const { start } = this.job.rows;
    return [
      this.firstWhere((i) => this.reach[i] >= span.from),
      this.firstWhere((i) => start[this.rows[i]] > span.to),
    ];
  }

  firstWhere(holds: (index: number) => boolean): number {
    let [low, high] = [0, this.rows.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (holds(middle)) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  finish(): void {
    this.ends = this.rows.map((row) => this.job.endOf(row));
    if (this.kind === "ucp" || this.kind === "uct") {
      this.joinCompletions();
      this.stack(mostLevels.operations);
    } else if (this.kind === "other") {
      this.stack(mostLevels.operations);
    } else if (this.kind === "regions") {
      this.stack(mostLevels.regions);
    }
    let latest = 0;
    this.reach = this.ends.map((end) => (latest = Math.max(latest, end)));
  }

  private joinCompletions(): void {
    const { rows, series } = this.job;
    const inFlight = new Map<number, number>();
    this.rows.forEach((row, index) => {
      const number = rows.number[row];
      if (number === 0) return;
      const begun = inFlight.get(number);
      if (!(series.flags[rows.series[row]] & SeriesFlag.Completion)) inFlight.set(number, index);
      else if (begun !== undefined) this.ends[begun] = rows.start[row];
    });
  }

  private stack(most: number): void {
    const { start, flags } = this.job.rows;
    const busyUntil = new Array<number>(most).fill(0);
    this.level = this.rows.map((row, index) => {
      const end = this.ends[index];
      if (this.kind !== "regions" && (end === start[row] || flags[row] & RowFlag.Summary)) return 0;
      const free = busyUntil.findIndex((until) => until <= start[row]);
      const level = free < 0 ? most - 1 : free;
      busyUntil[level] = Math.max(busyUntil[level], end);
      this.levels = Math.max(this.levels, level + 1);
      return level;
    });
  }
}

/** The thread that the process began with, so that all ranks list theirs alike. */
export function leadingThread({ process }: Actor): number {
  const first = process?.threads.find(({ slot, tid }) => slot > 0 && tid === process.pid);
  return first?.slot ?? process?.mainThread ?? 0;
}

/** Makes tracks when they are first asked for: most ranks' UCX layers never are. */
export class Tracks {
  private readonly made = new Map<number, Track[]>();

  constructor(private readonly job: Job) {}

  /** By thread, the leading one first. It always has a track of calls. */
  of(actor: Actor, withUcx: boolean): Track[] {
    return entryOf(this.made, 2 * actor.id + Number(withUcx), () => {
      const own = this.make(actor, withUcx);
      const leading = leadingThread(actor);
      const place = (track: Track) =>
        (track.thread === leading ? -1 : track.thread) * 8 + trackOrder.indexOf(track.kind);
      return [...own, ...(withUcx ? this.of(actor, false) : [])].sort(
        (a, b) => place(a) - place(b),
      );
    });
  }

  private make(actor: Actor, ofUcx: boolean): Track[] {
    const { job } = this;
    const { rows, series } = job;
    const tracks = new Map<string, Track>();
    const trackOf = (kind: TrackKind, thread: number, layer = "") =>
      entryOf(tracks, `${thread} ${kind} ${layer}`, () => new Track(job, kind, thread, layer));
    if (!ofUcx) trackOf("calls", leadingThread(actor));
    const bySeries = new Map<number, Track | null>();
    for (let row = actor.firstRow; row < actor.endRow; row++) {
      const s = rows.series[row];
      let track = bySeries.get(s);
      if (track === undefined) {
        const kind = trackOfKind[series.kind[s]];
        const isUcx = series.kind[s] === Kind.Ucp || series.kind[s] === Kind.Uct;
        const layer = job.text(series.layer[s]);
        track = kind && isUcx === ofUcx ? trackOf(kind, series.thread[s], layer) : null;
        bySeries.set(s, track);
      }
      track?.rows.push(row);
    }
    for (const track of tracks.values()) track.finish();
    return [...tracks.values()];
  }
}
