// The ranks, adapters and GPUs of each node, where they sit, and what flowed between them.
import type { Host } from "../data/description";
import { entryOf, type Job } from "../data/job";
import type { Query } from "../data/query";
import { isOnGpu, Kind, nobody, SeriesFlag } from "../data/vocabulary";
import { inRanges, parseRanges } from "../ui/format";

export const Column = { Gpus: 0, Ranks: 1, Devices: 2 } as const;

export interface Part {
  host: number;
  column: number;
  /** -1 if it is not known to sit on one. */
  numa: number;
  name: string;
  detail: string;
  facts: [string, string][];
  /** Then `detail` says how. */
  faulty?: boolean;
  transports: Set<string>;
  bytes: number;
}

export interface Wire {
  a: Part;
  b: Part;
  /** Bytes by transport. Empty between a rank and a GPU that it has only used. */
  transports: Map<string, number>;
  bytes: number;
}

const mostSingleRanks = 8; // Of a NUMA node.

/** The NUMA node that has all of these CPUs. */
function numaOfCpus(host: Host, cpus: string): number {
  const own = parseRanges(cpus) ?? [];
  const holders = host.numa.filter((node) => {
    const ranges = parseRanges(node.cpus) ?? [];
    return own.some(
      ([first, last]) =>
        inRanges(first, ranges) || ranges.some(([start]) => start >= first && start <= last),
    );
  });
  return holders.length === 1 ? holders[0].id : -1;
}

export class Topology {
  readonly parts: Part[] = [];
  readonly wires: Wire[] = [];
  private readonly ofActor = new Map<number, Part>();
  private readonly ofDevice = new Map<string, Part>();
  private readonly ofGpu = new Map<number, Part>();
  private readonly wired = new Map<Part, Map<Part, Wire>>();
  private readonly job: Job;

  constructor(query: Query) {
    this.job = query.job;
    const { series, actors, about } = query.job;
    const flows: [series: number, bytes: number][] = [];
    const involved = new Set(query.actors.map((actor) => actor.id));
    query.each(
      query.sourceOf("operations"),
      (s, sums) => {
        if (series.kind[s] !== Kind.Uct) return;
        flows.push([s, sums.bytes[s]]);
        involved.add(series.actor[s]).add(series.peer[s]);
      },
      true,
    );
    this.addRanks(query.job.ordered.flatMap((actor) => (involved.has(actor.id) ? actor.id : [])));
    const hosts = new Set(this.parts.map((part) => part.host));
    const gpus = [...about.gpus.entries()].sort(([, a], [, b]) => a.pci.localeCompare(b.pci));
    for (const [id, gpu] of gpus) if (id > 0 && hosts.has(gpu.host)) this.addGpu(id);
    for (const [actor, part] of this.ofActor) {
      for (const gpu of actors[actor].process?.gpus ?? []) this.wire(this.ofGpu.get(gpu), part);
    }
    for (const [s, bytes] of flows) this.addFlow(s, bytes);
  }

  private add(part: Omit<Part, "transports" | "bytes">): Part {
    const { numa } = this.job.about.hosts[part.host];
    const placed = { ...part, transports: new Set<string>(), bytes: 0 };
    if (numa.length === 1) placed.numa = numa[0].id;
    this.parts.push(placed);
    return placed;
  }

  private addRanks(ids: number[]): void {
    const { job } = this;
    const places = new Map<string, { host: number; numa: number; ids: number[] }>();
    for (const id of ids) {
      const { process } = job.actors[id];
      if (!process) continue;
      const { host } = process;
      const numa = numaOfCpus(job.about.hosts[host], process.cpus);
      entryOf(places, `${host} ${numa}`, () => ({ host, numa, ids: [] })).ids.push(id);
    }
    for (const { host, numa, ids: neighbours } of places.values()) {
      const groups = new Map<string, number[]>();
      for (const id of neighbours) {
        const alike = neighbours.length > mostSingleRanks && job.actors[id].process?.gpus.join();
        entryOf(groups, alike === false ? `${id}` : `on ${alike}`, () => []).push(id);
      }
      for (const group of groups.values()) {
        const cpus = new Set(group.map((id) => job.actors[id].process?.cpus));
        const [only] = cpus;
        const detail = cpus.size === 1 && only ? `CPUs ${only}` : "";
        const name = job.groupName(group);
        const part = this.add({ host, column: Column.Ranks, numa, name, detail, facts: [] });
        for (const id of group) this.ofActor.set(id, part);
      }
    }
  }

  private addGpu(id: number): void {
    const { host, numa, name, uuid, pci, xids, lost } = this.job.about.gpus[id];
    const fault = lost ? "fell off the bus" : xids.length > 0 && `reported Xid ${xids.join(", ")}`;
    const facts: Part["facts"] = [
      ["Model", fault ? name : ""],
      ["PCI", pci],
      ["UUID", uuid],
    ];
    const texts = { name: this.job.gpuName(id, false), detail: fault || name, facts };
    this.ofGpu.set(id, this.add({ host, column: Column.Gpus, numa, faulty: !!fault, ...texts }));
  }

  /** An adapter, or a transport that needs none. */
  private device(host: number, device: string, transport: string): Part {
    const inMemory = /^(memory\d*|self|cuda)$/.test(device);
    const name = (inMemory ? transport : device) || "unknown";
    const part = entryOf(this.ofDevice, `${host} ${name}`, () => {
      const { adapters } = this.job.about.hosts[host];
      const adapter = adapters.find((each) => each.name === device.replace(/:\d+$/, ""));
      const facts: Part["facts"] = [["PCI", adapter?.pci ?? ""]];
      const detail = inMemory ? "within the node" : "";
      const numa = adapter?.numa ?? -1;
      return this.add({ host, column: Column.Devices, numa, name, detail, facts });
    });
    if (!inMemory) part.transports.add(transport);
    return part;
  }

  private wire(a: Part | undefined, b: Part | undefined, transport = "", bytes = 0): void {
    if (!a || !b || a === b) return;
    const wire =
      this.wired.get(b)?.get(a) ??
      entryOf(
        entryOf(this.wired, a, () => new Map<Part, Wire>()),
        b,
        () => this.wires[this.wires.push({ a, b, transports: new Map(), bytes: 0 }) - 1],
      );
    wire.bytes += bytes;
    if (transport) wire.transports.set(transport, (wire.transports.get(transport) ?? 0) + bytes);
  }

  private addFlow(s: number, bytes: number): void {
    const { series } = this.job;
    const { transport, device } = this.job.pathOf(s);
    const own = this.ofActor.get(series.actor[s]);
    const peer = series.peer[s] === nobody ? undefined : this.ofActor.get(series.peer[s]);
    const gpu = isOnGpu(series.memory[s]) ? this.ofGpu.get(series.gpu[s]) : undefined;
    const reachesGpu = series.flags[s] & SeriesFlag.FarKnown && isOnGpu(series.farMemory[s]);
    const farGpu = reachesGpu ? this.ofGpu.get(series.farGpu[s]) : undefined;
    if (!own) return;
    const passed = new Set([own, peer, gpu, farGpu]);
    if (farGpu && gpu !== farGpu && (gpu || series.peer[s] === series.actor[s])) {
      this.wire(gpu ?? own, farGpu, transport, bytes);
    } else {
      const near = this.device(own.host, device, transport);
      const farName = this.job.text(series.farDevice[s]);
      const remote = peer !== undefined && peer.host !== own.host;
      const far = remote ? this.device(peer.host, farName, transport) : near;
      passed.add(near).add(far);
      this.wire(gpu, own, transport, bytes);
      this.wire(own, near, transport, bytes);
      this.wire(near, far, transport, bytes);
      if (peer !== own) this.wire(peer, far, transport, bytes);
    }
    for (const part of passed) if (part) part.bytes += bytes;
  }
}
