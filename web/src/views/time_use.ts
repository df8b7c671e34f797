// Where each rank's time went, opening into calls and call sites.
import type { Process } from "../data/description";
import { overlap, type Actor, type Job } from "../data/job";
import type { Query, Source } from "../data/query";
import { Category, categoryNames, Kind } from "../data/vocabulary";
import { categoryAxis, Chart, valueAxis } from "../ui/chart";
import { html, setChildren } from "../ui/dom";
import { durationText, shareText } from "../ui/format";
import { categoryColour, type Palette } from "../ui/palette";
import { legendEntry, Section, type View } from "../ui/section";
import { count, duration, size, Table, type Row } from "../ui/table";
import { Tally } from "./tally";

/** By category, of the thread that spent longest in MPI. */
interface Bar {
  actor: Actor;
  times: number[];
}

const mostLyingBars = 24;
const sum = (values: number[]) => values.reduce((a, b) => a + b, 0);

/** How much of a process's run the source knows about. */
function knownRun(query: Query, source: Source, process: Process): number {
  if (source === "lifetime") return process.run;
  const run = {
    from: Math.max(process.runStart, query.window.from),
    to: Math.min(process.runStart + process.run, query.window.to),
  };
  const gaps = process.gaps.filter((gap) => gap.thread === process.mainThread);
  return run.to - run.from - sum(gaps.map((gap) => overlap(gap.start, gap.callsEnd, run)));
}

export class TimeUse implements View {
  readonly section: Section;
  private readonly chart = new Chart("Time by rank and kind of call");
  private readonly legend = html("div", { class: "legend" });
  private readonly table = new Table("Time by call and call site", 1, 1);
  private readonly select = html("select", { "aria-label": "Calls of" });

  constructor(private readonly job: Job) {
    this.section = new Section(
      "time",
      "Where time went",
      [html("label", {}, "Calls of ", this.select)],
      [
        html(
          "div",
          { class: "columns" },
          html("div", {}, this.legend, this.chart.element),
          this.table.element,
        ),
      ],
    );
  }

  show(query: Query, palette: Palette): void {
    const source = query.sourceOf("calls");
    const bars = this.measure(query, source);
    this.section.setScope(
      "Each bar is a rank's run from MPI_Init to MPI_Finalize; select one for its calls." +
        (source === "history" ? " Calls too short to be timed count as computation." : "") +
        (query.filters.time ? " Calls and Mean are of the calls that began in this time." : ""),
      query.scope(source),
    );
    const chosen = this.select.value;
    setChildren(this.select, [
      html("option", { value: "" }, "all ranks"),
      ...bars.map(({ actor }) =>
        html("option", { value: actor.id, selected: chosen === `${actor.id}` }, actor.name),
      ),
    ]);
    const showCalls = () => this.showCalls(query, source, bars);
    this.select.onchange = showCalls;
    this.section.setEmpty(bars.length === 0 && "No MPI call fits the filters.");
    if (bars.length === 0) return;
    showCalls();
    this.drawBars(bars, palette, showCalls);
  }

  private measure(query: Query, source: Source): Bar[] {
    const { series, actors } = this.job;
    const times = actors.map(() => categoryNames.map(() => 0));
    const calls = new Set<number>();
    query.each(source, (s, sums) => {
      if (series.kind[s] !== Kind.Call) return;
      const actor = series.actor[s];
      calls.add(actor);
      if (series.thread[s] !== actors[actor].process?.mainThread) return;
      if (series.category[s] !== Category.StartOrEnd)
        times[actor][series.category[s]] += sums.time[s];
    });
    return query.actors.flatMap((actor) => {
      const own = times[actor.id];
      if (actor.process && !query.omitsCalls) {
        own[Category.Computation] = Math.max(0, knownRun(query, source, actor.process) - sum(own));
      }
      return calls.has(actor.id) || sum(own) > 0 ? { actor, times: own } : [];
    });
  }

  private drawBars(bars: Bar[], palette: Palette, showCalls: () => void): void {
    const used = [...categoryNames.keys()].filter((c) => bars.some((bar) => bar.times[c] > 0));
    setChildren(
      this.legend,
      used.map((c) => legendEntry(categoryNames[c], categoryColour(c))),
    );
    const lying = bars.length <= mostLyingBars;
    const names = bars.map(({ actor }) => (lying || actor.rank < 0 ? actor.name : `${actor.rank}`));
    const ranks = { ...categoryAxis(palette, names), inverse: lying };
    const time = valueAxis(palette, durationText);
    const series = used.map((category) => ({
      type: "bar" as const,
      stack: "run",
      data: bars.map((bar) => bar.times[category]),
      color: palette.categories[category],
      barCategoryGap: bars.length > 100 ? "-10%" : "25%",
      emphasis: { disabled: true },
      large: true,
    }));
    const grid = { left: 0, right: 24, top: 8, bottom: 0 };
    const option = { grid, xAxis: lying ? time : ranks, yAxis: lying ? ranks : time, series };
    const height = lying ? 40 + bars.length * (bars.length > 12 ? 20 : 32) : 340;
    this.chart.draw(option, height, palette, {
      facts: ({ dataIndex }) => {
        const { actor, times } = bars[dataIndex];
        const text = (time: number) => `${durationText(time)} (${shareText(time, sum(times))})`;
        return { title: actor.name, lines: used.map((c) => [categoryNames[c], text(times[c])]) };
      },
      click: ({ dataIndex }) => {
        const id = `${bars[dataIndex].actor.id}`;
        this.select.value = this.select.value === id ? "" : id;
        showCalls();
      },
    });
  }

  private showCalls(query: Query, source: Source, bars: Bar[]): void {
    const { job } = this;
    const { series } = job;
    const isChosen = (actor: number) => ["", `${actor}`].includes(this.select.value);
    const all = new Tally();
    query.each(source, (s, sums) => {
      if (series.kind[s] !== Kind.Call || !isChosen(series.actor[s])) return;
      all.add(s, sums, series.category[s], series.name[s], series.site[s]);
    });
    const computation = sum(
      bars.map(({ actor, times }) => (isChosen(actor.id) ? times[Category.Computation] : 0)),
    );
    const whole = computation + all.time - (all.children.get(Category.StartOrEnd)?.time ?? 0);
    const cells = (tally: Tally) => {
      const category = series.category[tally.series];
      const counted = category !== Category.Stuck && tally.count > 0 && tally.wholeTime > 0;
      return [
        duration(tally.time),
        category === Category.StartOrEnd ? "" : shareText(tally.time, whole),
        tally.count > 0 ? count(tally.count) : "",
        counted ? durationText(tally.wholeTime / tally.count) : "",
        tally.bytes > 0 ? size(tally.bytes) : "",
      ];
    };
    const siteRow = (site: Tally): Row => ({
      label: job.text(series.site[site.series]) || "unknown site",
      note: job.text(series.function[site.series]),
      cells: cells(site),
    });
    const isOutside = (tally: Tally) =>
      Number(series.category[tally.series] === Category.StartOrEnd);
    const rows = all
      .by("time")
      .sort((a, b) => isOutside(a) - isOutside(b))
      .map((category): Row => ({
        label: categoryNames[series.category[category.series]],
        note: isOutside(category) ? "outside the run" : "",
        colour: categoryColour(series.category[category.series]),
        cells: cells(category),
        children: category.by("time").map((call) => ({
          label: job.text(series.name[call.series]),
          cells: cells(call),
          children: call.by("time").map(siteRow),
        })),
      }));
    if (!query.omitsCalls) {
      rows.unshift({
        label: categoryNames[Category.Computation],
        note: "outside MPI",
        colour: categoryColour(Category.Computation),
        cells: [duration(computation), shareText(computation, whole), "", "", ""],
      });
    }
    this.table.show(["Call and site", "Time", "Share", "Calls", "Mean", "Bytes"], rows);
  }
}
