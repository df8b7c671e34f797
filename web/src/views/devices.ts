// The device graph, with the totals of each transport and of the messages between GPUs.
import type { Job } from "../data/job";
import type { Query } from "../data/query";
import { gpuRouteNames, isOnGpu, Kind, Memory, nobody, SeriesFlag } from "../data/vocabulary";
import { button, html, setChildren } from "../ui/dom";
import { countText, sizeText } from "../ui/format";
import { legendEntry, Section, type View } from "../ui/section";
import { count, size, Table } from "../ui/table";
import { crossesNuma, deviceGraph } from "./device_graph";
import { Tally } from "./tally";
import { Topology } from "./topology";

const firstHosts = 4;

export class Devices implements View {
  private readonly graph = html("div", { class: "topology" });
  private readonly legend = html("div", { class: "legend" });
  private readonly transports = new Table("Transports", 3);
  private readonly gpuFlows = new Table("Messages on GPU memory", 4);
  private readonly gpuHeading = html("h3", {}, "Messages on GPU memory");
  readonly section = new Section(
    "devices",
    "Devices",
    [],
    [this.graph, this.legend, this.transports.element, this.gpuHeading, this.gpuFlows.element],
  );
  private hosts = firstHosts;

  constructor(private readonly job: Job) {}

  show(query: Query): void {
    const topology = new Topology(query);
    this.section.setScope(
      "Nodes with their ranks, adapters and GPUs. A line is as thick as the bytes that UCT moved." +
        (query.actors.length < this.job.actors.length
          ? " It counts what the chosen ranks issued, and what others issued to them."
          : ""),
      query.scope(query.sourceOf("operations")),
    );
    this.section.setEmpty(topology.parts.length === 0 && "No process fits the filters.");
    this.drawGraph(query, topology);
    this.showTransports(query);
    this.showGpuFlows(query);
  }

  private drawGraph(query: Query, topology: Topology): void {
    // The nodes that the filters name come before their peers.
    const own = query.actors.flatMap((actor) => actor.process?.host ?? []);
    const hosts = [...new Set([...own, ...topology.parts.map((part) => part.host)])];
    setChildren(this.graph, [deviceGraph(this.job, topology, hosts.slice(0, this.hosts))]);
    const showMore = () => {
      this.hosts *= 4;
      this.drawGraph(query, topology);
    };
    const left = hosts.length - this.hosts;
    setChildren(this.legend, [
      topology.wires.some(crossesNuma) && legendEntry("between NUMA nodes", "var(--alarm)", "line"),
      topology.wires.some((wire) => wire.transports.size === 0) &&
        legendEntry("the rank used this GPU", "var(--other)", "dotted"),
      left > 0 &&
        button(`Show more (${countText(left, "node")} left)`, showMore, { class: "link" }),
    ]);
  }

  private showTransports(query: Query): void {
    const { job } = this;
    const { series } = job;
    const all = new Tally();
    query.each(
      query.sourceOf("operations"),
      (s, sums) => {
        if (series.kind[s] !== Kind.Uct) return;
        all.add(s, sums, series.route[s], series.actor[s]);
      },
      true,
    );
    const figures = (tally: Tally) => [
      count(tally.count),
      size(tally.bytes),
      sizeText(tally.bytes / (tally.count || 1)),
    ];
    this.transports.show(
      ["Transport", "Device", "Operation", "Operations", "Bytes", "Mean size"],
      all.by("bytes").map((tally) => {
        const { transport, device, operation } = job.pathOf(tally.series);
        return {
          key: `${series.route[tally.series]}`,
          label: transport || "unknown",
          cells: [device, operation, ...figures(tally)],
          children: tally.by("bytes").map((own) => ({
            label: `issued by ${job.actors[series.actor[own.series]].name}`,
            cells: ["", "", ...figures(own)],
          })),
        };
      }),
    );
  }

  private showGpuFlows(query: Query): void {
    const { job } = this;
    const { series } = job;
    const wayOf = (s: number) => {
      const route = gpuRouteNames[series.gpuRoute[s]];
      if (route || !isOnGpu(series.memory[s]) || !isOnGpu(series.farMemory[s])) return route;
      const staged = series.staged[s];
      return staged > 0 ? `at least ${sizeText(staged)} through the host` : "unknown";
    };
    const ends = (s: number) => {
      const flags = series.flags[s];
      const peer = series.peer[s] === nobody ? "unknown" : job.actors[series.peer[s]].name;
      const near = job.placeText(series.memory[s], series.gpu[s]);
      const far = job.placeText(series.farMemory[s], series.farGpu[s]);
      return [
        `${job.actors[series.actor[s]].name} → ${peer}`,
        flags & SeriesFlag.PlaceUnknown ? "unknown" : near,
        flags & SeriesFlag.FarKnown ? far : "unknown",
        wayOf(s),
      ];
    };
    const all = new Tally();
    query.each(
      query.sourceOf("messages"),
      (s, sums) => {
        const onHost = series.memory[s] === Memory.Host && series.farMemory[s] === Memory.Host;
        if (series.flags[s] & SeriesFlag.Sends && !onHost) all.add(s, sums, ends(s).join());
      },
      true,
    );
    this.gpuHeading.hidden = all.count === 0;
    this.gpuFlows.show(
      ["Ranks", "From", "To", "Way", "Messages", "Bytes"],
      all.by("bytes").map((tally) => {
        const [label, ...rest] = ends(tally.series);
        return { label, cells: [...rest, count(tally.count), size(tally.bytes)] };
      }),
    );
  }
}
