// Who sent how much to whom, by rank, node or GPU.
import { entryOf, type Job } from "../data/job";
import type { Query, Source, Sums } from "../data/query";
import { isOnGpu, Kind, Memory, nobody, SeriesFlag } from "../data/vocabulary";
import { sizeText } from "../ui/format";

export type Layer = "mpi" | "uct";
export type Grouping = "rank" | "node" | "gpu";
export type Measure = "bytes" | "count";

export interface End {
  name: string;
  /** For an axis. */
  short: string;
  host: number;
  actors: number[];
}

/** Square, with the sender's row first. */
export interface Traffic {
  ends: End[];
  bytes: Float64Array;
  count: Float64Array;
  /** Of the UCT layer: `bytes` by transport. */
  over: Map<string, Float64Array>;
}

export interface Flow {
  from: number;
  to: number;
  bytes: number;
  count: number;
}

export function sourceOfLayer(query: Query, layer: Layer): Source {
  return query.sourceOf(layer === "mpi" ? "messages" : "operations");
}

const unknown = 2 ** 30;

/** Gives each end a key that also orders it. GPUs come after the host memory of their node. */
function keysOf(job: Job, grouping: Grouping) {
  const place = new Int32Array(job.actors.length);
  job.ordered.forEach((actor, index) => (place[actor.id] = index));
  const { gpus } = job.about;
  const byAddress = [...gpus.keys()].sort((a, b) => gpus[a].pci.localeCompare(gpus[b].pci));
  const gpuPlace = gpus.map((_, id) => byAddress.indexOf(id));
  const key = (actor: number, memory: number, gpu: number, known: boolean): number => {
    if (actor === nobody) return unknown;
    if (grouping === "rank") return place[actor];
    const host = job.actors[actor].process?.host;
    if (host === undefined) return unknown;
    if (grouping === "node") return host;
    const onGpu = isOnGpu(memory);
    if (!known || (onGpu && gpu === 0)) return unknown;
    return host * gpus.length + (onGpu ? gpuPlace[gpu] : 0);
  };
  const describe = (keys: number[]): End => {
    const [first] = keys;
    if (first === unknown) return { name: "unknown", short: "?", host: -1, actors: [] };
    if (grouping === "rank") {
      const actors = keys.map((each) => job.ordered[each].id);
      const { rank, name, process } = job.actors[actors[0]];
      const short = rank >= 0 ? `${rank}` : name;
      return { name: job.groupName(actors), short, host: process?.host ?? -1, actors };
    }
    const host = grouping === "node" ? first : Math.floor(first / gpus.length);
    const gpu = grouping === "node" ? 0 : byAddress[first % gpus.length];
    const memory = job.about.hosts.length > 1 ? `${job.hostName(host)} memory` : "host memory";
    const short = grouping === "node" ? job.hostName(host) : gpu ? job.gpuName(gpu) : memory;
    const actors = job.actors
      .filter(({ process }) => process?.host === host && (!gpu || process.gpus.includes(gpu)))
      .map((actor) => actor.id);
    const name = keys.length > 1 ? `${short} and ${keys.length - 1} more` : short;
    return { name, short, host, actors };
  };
  return { key, describe };
}

/** Neighbouring ends are merged until there are at most `mostEnds`, and an unknown one. */
export function measureTraffic(
  query: Query,
  layer: Layer,
  grouping: Grouping,
  mostEnds: number,
): Traffic {
  const { job } = query;
  const { series } = job;
  const { key, describe } = keysOf(job, grouping);
  const eachFlow = (visit: (from: number, to: number, series: number, sums: Sums) => void) => {
    query.each(
      sourceOfLayer(query, layer),
      (s, sums) => {
        const flags = series.flags[s];
        if (layer === "mpi" ? !(flags & SeriesFlag.Sends) : series.kind[s] !== Kind.Uct) return;
        const nearKnown = !(flags & SeriesFlag.PlaceUnknown);
        const farKnown = Boolean(flags & SeriesFlag.FarKnown);
        const near = key(series.actor[s], series.memory[s], series.gpu[s], nearKnown);
        const far = key(series.peer[s], series.farMemory[s], series.farGpu[s], farKnown);
        if (flags & SeriesFlag.Fetches) visit(far, near, s, sums);
        else visit(near, far, s, sums);
      },
      true,
    );
  };

  const used = new Set<number>();
  eachFlow((from, to) => used.add(from).add(to));
  if (grouping !== "gpu" && used.size > 0) {
    for (const actor of query.actors) used.add(key(actor.id, Memory.Host, 0, true));
  }
  const keys = [...used].sort((a, b) => a - b);
  const known = keys.filter((each) => each !== unknown).length;
  const together = Math.ceil(known / mostEnds) || 1;
  const groups = new Map<number, number[]>();
  const index = new Map<number, number>();
  keys.forEach((each, i) => {
    const group = each === unknown ? Math.ceil(known / together) : Math.floor(i / together);
    entryOf(groups, group, () => []).push(each);
    index.set(each, group);
  });
  const ends = [...groups.values()].map(describe);
  const cells = ends.length ** 2;
  const zeros = () => new Float64Array(cells);
  const traffic: Traffic = { ends, bytes: zeros(), count: zeros(), over: new Map() };
  eachFlow((from, to, s, sums) => {
    const cell = (index.get(from) ?? 0) * ends.length + (index.get(to) ?? 0);
    traffic.bytes[cell] += sums.bytes[s];
    traffic.count[cell] += sums.count[s];
    if (layer === "mpi") return;
    entryOf(traffic.over, job.pathOf(s).transport || "unknown", zeros)[cell] += sums.bytes[s];
  });
  return traffic;
}

/** What each transport moved from one end to another, the largest first. */
export function transportsOf(traffic: Traffic, from: number, to: number): [string, string][] {
  return [...traffic.over]
    .map(([name, cells]) => ({ name, bytes: cells[from * traffic.ends.length + to] }))
    .filter(({ bytes }) => bytes > 0)
    .sort((a, b) => b.bytes - a.bytes)
    .map(({ name, bytes }) => [name, sizeText(bytes)]);
}

/** At most `most` flows, the largest first, and how many there are in all. */
export function largestFlows(traffic: Traffic, measure: Measure, most: number) {
  const { ends, bytes, count } = traffic;
  const values = traffic[measure].filter((_, cell) => count[cell] > 0).sort();
  const least = values.at(-most) ?? 0;
  const above: number[] = [];
  const equal: number[] = [];
  traffic[measure].forEach((value, cell) => {
    if (value > least) above.push(cell);
    else if (value === least && count[cell] > 0 && equal.length < most) equal.push(cell);
  });
  above.sort((a, b) => traffic[measure][b] - traffic[measure][a]);
  const flows = [...above, ...equal].slice(0, most).map((cell): Flow => ({
    from: Math.floor(cell / ends.length),
    to: cell % ends.length,
    bytes: bytes[cell],
    count: count[cell],
  }));
  return { flows, total: values.length };
}
