// Who talks to whom, as a graph.
import { Chart } from "../ui/chart";
import { html } from "../ui/dom";
import { numberText, sizeText } from "../ui/format";
import { inkOn, type Palette } from "../ui/palette";
import { largestFlows, transportsOf, type Measure, type Traffic } from "./traffic";

export const mostVertices = 128;
const mostEdges = 600;
const mostOnCircle = 16;

/** The side of a vertex that faces away from the circle. */
function outward(x: number, y: number): "left" | "right" | "top" | "bottom" {
  if (Math.abs(x) > Math.abs(y) && y !== 0) return x < 0 ? "left" : "right";
  return y < 0 ? "top" : "bottom";
}

export class ProcessGraph {
  private readonly chart = new Chart("Process graph");
  private readonly note = html("span", { class: "note" });
  readonly element = html("div", {}, html("h3", {}, "Graph", this.note), this.chart.element);

  constructor(private readonly choose: (actors: number[]) => void) {}

  /** `remark` says how its vertices differ from what was asked for. */
  draw(traffic: Traffic, measure: Measure, unit: string, remark: string, palette: Palette): void {
    const { ends } = traffic;
    const largest = largestFlows(traffic, measure, mostEdges);
    const flows = largest.flows.filter((flow) => flow.from !== flow.to);
    const hosts = new Set(ends.map((end) => end.host).filter((host) => host >= 0)).size;
    this.note.textContent = [
      remark,
      largest.total > mostEdges && `the largest ${mostEdges} of ${numberText(largest.total)} flows`,
      hosts > 1 && hosts < ends.length && "coloured by node",
    ]
      .filter(Boolean)
      .join("; ");
    const heaviest = Math.max(1, ...flows.map((flow) => flow[measure]));
    const few = ends.length <= mostOnCircle;
    const inside = ends.every((end) => end.short.length <= 3);
    const data = ends.map((end, id) => {
      const color =
        end.host < 0 ? palette.muted : palette.various[end.host % palette.various.length];
      // Clockwise from the top left. ECharts's own circle draws both directions on one line.
      const angle = (2 * Math.PI * (id - 0.5)) / ends.length;
      const [x, y] = [Math.sin(angle), -Math.cos(angle)].map((at) => Math.round(1000 * at));
      const label = {
        color: inside ? inkOn(color) : palette.ink,
        position: inside ? ("inside" as const) : outward(x, y),
        formatter: () => end.short,
      };
      return { id: `${id}`, itemStyle: { color }, label, ...(few && { x, y }) };
    });
    const links = flows.map((flow) => {
      const weight = Math.sqrt(flow[measure] / heaviest);
      const lineStyle = { width: 0.6 + (few ? 4.4 : 2) * weight, opacity: 0.25 + 0.5 * weight };
      return { source: `${flow.from}`, target: `${flow.to}`, lineStyle };
    });
    const side = Math.min(this.element.clientWidth, few ? 200 + 48 * ends.length : 540, 540);
    const series = {
      type: "graph" as const,
      layout: few ? ("none" as const) : ("force" as const),
      preserveAspect: true,
      force: {
        initLayout: "circular" as const,
        layoutAnimation: false,
        repulsion: 4000 / ends.length,
        edgeLength: 250 / Math.sqrt(ends.length),
        gravity: 0.15,
      },
      left: "center",
      top: "center",
      width: side - 88,
      height: side - 88,
      symbolSize: few ? 32 : ends.length <= 64 ? 20 : 14,
      label: {
        show: few || ends.length <= 64,
        fontSize: few ? 12 : 10,
      },
      edgeSymbol: ["none", "arrow"],
      edgeSymbolSize: few ? 11 : 5,
      lineStyle: { color: palette.muted, curveness: 0.12 },
      emphasis: { focus: "adjacency" as const },
      data,
      links,
    };
    this.chart.draw({ series }, side, palette, {
      facts: ({ dataType, dataIndex }) => {
        if (dataType === "edge") {
          const { from, to, bytes, count } = flows[dataIndex];
          const title = `${ends[from].name} → ${ends[to].name}`;
          return {
            title,
            lines: [
              [unit, numberText(count)],
              ["Bytes", sizeText(bytes)],
              ...transportsOf(traffic, from, to),
            ],
          };
        }
        const total = (cell: (other: number) => number) =>
          sizeText(ends.reduce((sum, _, other) => sum + traffic.bytes[cell(other)], 0));
        return {
          title: ends[dataIndex].name,
          lines: [
            ["Sent", total((other) => dataIndex * ends.length + other)],
            ["Received", total((other) => other * ends.length + dataIndex)],
          ],
        };
      },
      click: ({ dataType, dataIndex }) => {
        if (dataType === "node") this.choose(ends[dataIndex].actors);
      },
    });
  }
}
