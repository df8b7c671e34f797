// The decoded job, with what every view looks up.
import { rangesText } from "../ui/format";
import type { Data } from "./decode";
import type { Description, Process } from "./description";
import { Kind, Memory, memoryNames, RowFlag } from "./vocabulary";

export interface Span {
  from: number;
  to: number;
}

/** A process, or a rank that has left no dump. */
export interface Actor {
  id: number;
  rank: number;
  name: string;
  process?: Process;
  firstRow: number;
  endRow: number;
}

export interface Path {
  transport: string;
  device: string;
  /** "am_bcopy", as in `stats`. */
  operation: string;
}

export class Job {
  readonly about: Description;
  readonly series: Data["series"];
  readonly rows: Data["rows"];
  readonly messages: Data["messages"];
  readonly actors: Actor[] = [];
  /** By rank, and then those without one. */
  readonly ordered: Actor[];
  readonly paths: Path[];
  readonly whole: Span;
  /** By row: the row that it waited for, or -1. */
  readonly awaited: Int32Array;
  readonly waits: Data["waits"];

  constructor(data: Data) {
    const about = data.description;
    this.about = about;
    this.series = data.series;
    this.rows = data.rows;
    this.messages = data.messages;
    this.waits = data.waits;
    this.whole = { from: 0, to: Math.max(about.length, 1) };
    let firstRow = 0;
    for (const process of about.processes) {
      const { rank } = process;
      const name = rank >= 0 ? `rank ${rank}` : `pid ${process.pid}`;
      const endRow = firstRow + process.rows;
      this.actors.push({ id: this.actors.length, rank, name, process, firstRow, endRow });
      firstRow = endRow;
    }
    for (const rank of about.missingRanks) {
      this.actors.push({ id: this.actors.length, rank, name: `rank ${rank}`, firstRow, endRow: 0 });
    }
    const place = (actor: Actor) => (actor.rank >= 0 ? actor.rank : 2 ** 31 + actor.id);
    this.ordered = [...this.actors].sort((a, b) => place(a) - place(b));
    this.paths = about.paths.map(([transport, device, operation]) => ({
      transport: about.strings[transport],
      device: about.strings[device],
      operation: about.strings[operation].replace(/^uct_(ep_)?/, ""),
    }));
    this.awaited = new Int32Array(data.rows.start.length).fill(-1);
    data.waits.from.forEach((row, i) => (this.awaited[row] = data.waits.to[i]));
  }

  text(id: number): string {
    return this.about.strings[id];
  }

  endOf(row: number): number {
    return this.rows.start[row] + this.rows.span[row];
  }

  actorOf(row: number): Actor {
    return this.actors[this.series.actor[this.rows.series[row]]];
  }

  /** The receiving half of an MPI_Sendrecv or one of its kin. */
  receiveOf(row: number): number | undefined {
    const { rows, series } = this;
    const own = rows.series[row];
    if (!/sendrecv/i.test(this.text(series.name[own]))) return undefined;
    const { endRow } = this.actorOf(row);
    for (let part = row + 1; part < endRow && rows.start[part] <= this.endOf(row); part++) {
      const s = rows.series[part];
      const isOfIt = series.thread[s] === series.thread[own] && series.name[s] === series.name[own];
      if (isOfIt && series.kind[s] === Kind.Part && !(rows.flags[part] & RowFlag.Summary))
        return part;
    }
    return undefined;
  }

  /** What a wait that has not returned was given. */
  requestsOf(row: number): Process["awaited"] {
    if (!(this.rows.flags[row] & RowFlag.Unfinished)) return [];
    const thread = this.series.thread[this.rows.series[row]];
    return this.actorOf(row).process?.awaited.filter((each) => each.thread === thread) ?? [];
  }

  routeOf(series: number): Path[] {
    return this.about.routes[this.series.route[series]].map((path) => this.paths[path]);
  }

  /** Of a UCT operation or a transmission. Its names are empty if it is unknown. */
  pathOf(series: number): Path {
    return this.paths[this.about.routes[this.series.route[series]].at(0) ?? 0];
  }

  hostName(host: number): string {
    return (host >= 0 && this.about.hosts[host].name) || "unknown node";
  }

  /** "GPU 1", by NVML's number, or else by its PCI address. */
  gpuName(id: number, withHost = this.about.hosts.length > 1): string {
    const gpu = this.about.gpus[id];
    const name = `GPU ${gpu.index >= 0 ? gpu.index : gpu.pci.replace(/^0000:/, "")}`;
    return withHost ? `${this.hostName(gpu.host)} ${name}` : name;
  }

  placeText(memory: number, gpu: number): string {
    const kind = `${memoryNames[memory]} memory`;
    if (gpu === 0 || memory === Memory.Host) return kind;
    return `${kind} of ${this.gpuName(gpu)} (${this.about.gpus[gpu].pci})`;
  }

  /** "rank 3", "ranks 0, 2-511". */
  groupName(ids: number[]): string {
    const actors = [...new Set(ids)].map((id) => this.actors[id]);
    if (actors.length === 1) return actors[0].name;
    if (actors.some((actor) => actor.rank < 0)) return `${actors.length} processes`;
    const ranges = rangesText(actors.map((actor) => actor.rank));
    return ranges.length <= 24 ? `ranks ${ranges}` : `${actors.length} ranks`;
  }
}

export function overlap(from: number, to: number, span: Span): number {
  return Math.max(0, Math.min(to, span.to) - Math.max(from, span.from));
}

/** The entry of `key`, which `make` makes if there is none. */
export function entryOf<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}
