// Message sizes by protocol and transport.
import type { Job } from "../data/job";
import type { Query } from "../data/query";
import { Protocol, protocolNames, SeriesFlag, unknownSize } from "../data/vocabulary";
import { categoryAxis, Chart, valueAxis } from "../ui/chart";
import { Choice, html, setChildren } from "../ui/dom";
import { countText, shortCountText, sizeText } from "../ui/format";
import { mix, type Palette } from "../ui/palette";
import { legendEntry, Section, type View } from "../ui/section";
import { count, size, Table } from "../ui/table";
import { Tally } from "./tally";
import type { Measure } from "./traffic";

/** One protocol over one transport. The tally's children are its classes of size. */
interface Way {
  tally: Tally;
  protocol: string;
  transport: string;
  colour: string;
}

function classText(sizeClass: number, whole = false): string {
  if (sizeClass === unknownSize) return "unknown";
  const least = sizeText(sizeClass === 0 ? 0 : 2 ** (sizeClass - 1));
  return whole && sizeClass > 1 ? `${least} to under ${sizeText(2 ** sizeClass)}` : least;
}

export class MessageSizes implements View {
  readonly section: Section;
  private readonly measure: Choice<Measure>;
  private readonly chart = new Chart("Message sizes by protocol and transport");
  private readonly legend = html("div", { class: "legend" });
  private readonly table = new Table("Messages by protocol and transport", 2);
  private redraw?: () => void;

  constructor(private readonly job: Job) {
    const measures: [Measure, string][] = [
      ["count", "Messages"],
      ["bytes", "Bytes"],
    ];
    this.measure = new Choice("Measure", measures, "count", () => this.redraw?.());
    const chart = html("div", {}, this.legend, this.chart.element);
    const body = html("div", { class: "columns" }, chart, this.table.element);
    this.section = new Section("sizes", "Message sizes", [this.measure.element], [body]);
  }

  show(query: Query, palette: Palette): void {
    this.redraw = () => this.show(query, palette);
    const { job } = this;
    const { series } = job;
    const all = new Tally();
    const extremes = new Map<Tally | undefined, [number, number]>();
    query.each("history", (s, sums) => {
      if (!(series.flags[s] & SeriesFlag.Transmits) || sums.count[s] === 0) return;
      const key = `${series.protocol[s]} ${job.pathOf(s).transport}`;
      all.add(s, sums, key, series.sizeClass[s]);
      if (series.sizeClass[s] === unknownSize) return;
      const way = all.children.get(key);
      const [least, most] = extremes.get(way) ?? [Infinity, 0];
      extremes.set(way, [Math.min(least, series.smallest[s]), Math.max(most, series.largest[s])]);
    });
    this.section.setScope(
      "Every message that UCX was given, also inside collectives, by the transport of its data.",
      query.scope("history"),
    );
    this.section.setEmpty(all.count === 0 && "There is no message to show.");
    if (all.count === 0) return;

    const ways = this.waysOf(all, palette);
    this.drawBars(ways, palette);
    // The extremes are those of all that was recorded.
    const headings = query.filters.time ? [] : ["Smallest", "Largest"];
    this.table.show(
      ["Protocol", "Transport", "Messages", "Bytes", ...headings],
      ways.map(({ tally, protocol, transport, colour }) => {
        const ends = headings.map((_, i) => extremes.get(tally)?.map(size)[i] ?? "");
        const cells = [transport, count(tally.count), size(tally.bytes), ...ends];
        return { label: protocol, colour, cells };
      }),
    );
  }

  private waysOf(all: Tally, palette: Palette): Way[] {
    const { series } = this.job;
    return [Protocol.Eager, Protocol.Rendezvous, Protocol.Unknown].flatMap((protocol) =>
      all
        .by("count")
        .filter((tally) => series.protocol[tally.series] === protocol)
        .map((tally, i) => ({
          tally,
          protocol: protocolNames[protocol],
          transport: this.job.pathOf(tally.series).transport || "unknown",
          colour: mix(
            palette.protocols[protocol],
            i % 2 ? "#fff" : "#000",
            1 - 0.6 ** Math.ceil(i / 2),
          ),
        })),
    );
  }

  private drawBars(ways: Way[], palette: Palette): void {
    const name = (way: Way) => `${way.protocol} over ${way.transport}`;
    setChildren(
      this.legend,
      ways.map((way) => legendEntry(name(way), way.colour)),
    );
    const seen = ways.flatMap((way) => [...way.tally.children.keys()].map(Number));
    const sized = seen.filter((sizeClass) => sizeClass !== unknownSize);
    const classes: number[] = [];
    for (let c = Math.min(...sized); c <= Math.max(...sized); c++) classes.push(c);
    if (seen.includes(unknownSize)) classes.push(unknownSize);
    const measure = this.measure.value;
    const series = ways.map((way) => ({
      type: "bar" as const,
      stack: "all",
      color: way.colour,
      barMaxWidth: 48,
      barMinHeight: 2,
      emphasis: { disabled: true },
      data: classes.map((sizeClass) => way.tally.children.get(sizeClass)?.[measure] ?? "-"),
    }));
    const tallest = Math.max(...ways.flatMap((way) => way.tally.by(measure)[0][measure]));
    const inBytes = { interval: 2 ** Math.max(0, Math.ceil(Math.log2(tallest / 5))) };
    const option = {
      grid: { left: 0, right: 16, top: 12, bottom: 0 },
      xAxis: categoryAxis(
        palette,
        classes.map((sizeClass) => classText(sizeClass)),
      ),
      yAxis:
        measure === "bytes"
          ? { ...valueAxis(palette, sizeText), ...inBytes }
          : { ...valueAxis(palette, shortCountText), minInterval: 1 },
      series,
    };
    this.chart.draw(option, 260, palette, {
      facts: ({ dataIndex }) => ({
        title: classText(classes[dataIndex], true),
        lines: ways.map((way) => {
          const part = way.tally.children.get(classes[dataIndex]);
          const text = part && `${countText(part.count, "message")}, ${sizeText(part.bytes)}`;
          return [name(way), text ?? ""];
        }),
      }),
    });
  }
}
