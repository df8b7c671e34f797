// The matrix, the process graph and the list of pairs, with the controls that they share.
import type { Job } from "../data/job";
import type { Query } from "../data/query";
import { Kind, SeriesFlag } from "../data/vocabulary";
import { Choice, html } from "../ui/dom";
import { countText, sizeText } from "../ui/format";
import type { Palette } from "../ui/palette";
import { Section, type View } from "../ui/section";
import { count, size, Table } from "../ui/table";
import { Matrix } from "./matrix";
import { mostVertices, ProcessGraph } from "./process_graph";
import { largestFlows, measureTraffic, sourceOfLayer, transportsOf } from "./traffic";
import type { Grouping, Layer, Measure } from "./traffic";

const mostEnds = 512;
const mostPairs = 1000;

const explanations = {
  mpi: "The application's point-to-point sends; collectives are under UCT.",
  uct: "What UCX's transports moved, with collectives and headers, in the direction of the data.",
};

export class Communication implements View {
  readonly section: Section;
  private readonly layer: Choice<Layer>;
  private readonly grouping: Choice<Grouping>;
  private readonly measure: Choice<Measure>;
  private readonly matrix: Matrix;
  private readonly graph: ProcessGraph;
  private readonly total = html("span", { class: "note" });
  private readonly table = new Table("Pairs", 3);
  private redraw?: () => void;

  constructor(
    private readonly job: Job,
    choose: (actors: number[]) => void,
  ) {
    const redraw = () => this.redraw?.();
    const sends = job.series.flags.some((flags) => flags & SeriesFlag.Sends);
    const layers: [Layer, string][] = [
      ["mpi", "MPI"],
      ["uct", "UCT"],
    ];
    const first = sends || !job.series.kind.includes(Kind.Uct) ? "mpi" : "uct";
    this.layer = new Choice("Layer", layers, first, redraw);
    const groupings: [Grouping, string][] = [
      ["rank", "By rank"],
      ["node", "By node"],
    ];
    if (job.about.gpus.length > 1) groupings.push(["gpu", "By GPU"]);
    this.grouping = new Choice("Grouping", groupings, "rank", redraw);
    const measures: [Measure, string][] = [
      ["bytes", "Bytes"],
      ["count", "Messages"],
    ];
    this.measure = new Choice("Measure", measures, "bytes", redraw);
    this.matrix = new Matrix(choose);
    this.graph = new ProcessGraph(choose);
    this.section = new Section(
      "communication",
      "Communication",
      [this.layer.element, this.grouping.element, this.measure.element],
      [
        html("div", { class: "columns" }, this.matrix.element, this.graph.element),
        html("h3", {}, "Largest flows", this.total),
        this.table.element,
      ],
    );
  }

  show(query: Query, palette: Palette): void {
    this.redraw = () => this.show(query, palette);
    // An MPI message has no single transport: one announces it, and another may carry it.
    const layer = this.layer.force(query.byPath ? "uct" : undefined);
    const [grouping, measure] = [this.grouping.value, this.measure.value];
    const traffic = measureTraffic(query, layer, grouping, mostEnds);
    const merged = traffic.ends.some((end) => grouping === "rank" && end.actors.length > 1);
    this.section.setScope(
      explanations[layer] + (merged ? " Neighbouring ranks are merged; filter to part them." : ""),
      query.scope(sourceOfLayer(query, layer)),
    );
    const what = layer === "mpi" ? "point-to-point message" : "UCT operation";
    this.section.setEmpty(traffic.ends.length === 0 && `There is no ${what} to show.`);
    if (traffic.ends.length === 0) return;

    const unit = layer === "mpi" ? "Messages" : "Operations";
    this.matrix.draw(traffic, measure, unit, palette);
    if (traffic.ends.length <= mostVertices) {
      this.graph.draw(traffic, measure, unit, "", palette);
    } else {
      const coarser = this.job.about.hosts.length >= 4 ? "node" : grouping;
      const fewer = measureTraffic(query, layer, coarser, mostVertices);
      const remark =
        coarser === grouping ? "neighbours merged" : "by node, as there are many ranks";
      this.graph.draw(fewer, measure, unit, remark, palette);
    }

    const { flows, total } = largestFlows(traffic, measure, mostPairs);
    const sum = (values: Float64Array) => values.reduce((a, b) => a + b, 0);
    this.total.textContent =
      `${countText(total, "pair")}, ${countText(sum(traffic.count), what)}, ` +
      `${sizeText(sum(traffic.bytes))} in all`;
    this.table.show(
      ["From", "To", layer === "uct" ? "Over" : "", unit, "Bytes", "Mean size"],
      flows.map((flow) => ({
        label: traffic.ends[flow.from].name,
        cells: [
          traffic.ends[flow.to].name,
          transportsOf(traffic, flow.from, flow.to)
            .map((part, _, all) => (all.length > 1 ? part.join(" ") : part[0]))
            .join(", "),
          count(flow.count),
          size(flow.bytes),
          sizeText(flow.bytes / flow.count),
        ],
      })),
    );
  }
}
