// The totals of the application's regions and points.
import type { LabelTotal } from "../data/description";
import { entryOf, type Job } from "../data/job";
import type { Query } from "../data/query";
import { Kind } from "../data/vocabulary";
import { durationText, numberText, valueText } from "../ui/format";
import { Section, type View } from "../ui/section";
import { count, duration, Table, type Cell, type Row } from "../ui/table";
import { Tally } from "./tally";

/** "2 not ended", which the statistics leave out. */
function openText(totals: LabelTotal[]): string {
  const open = totals.reduce((sum, total) => sum + total.open, 0);
  return open > 0 ? `${numberText(open)} not ended` : "";
}

function statistics(all: LabelTotal[]): Cell[] {
  const totals = all.filter((total) => total.count > 0);
  const sum = (of: (total: LabelTotal) => number) => totals.reduce((a, b) => a + of(b), 0);
  const events = sum((total) => total.count);
  const mean = sum((total) => total.count * (total.mean ?? NaN)) / events;
  const squares = sum(
    (total) => (total.squares ?? NaN) + total.count * ((total.mean ?? NaN) - mean) ** 2,
  );
  const { region } = all[0];
  const figure = (value: number): Cell => {
    if (!Number.isFinite(value)) return "";
    return region ? duration(value) : { text: valueText(value), value };
  };
  return [
    count(events),
    region ? figure(mean * events) : "",
    figure(mean),
    figure(Math.sqrt(squares / events)),
    figure(totals.reduce((least, total) => Math.min(least, total.least ?? NaN), Infinity)),
    figure(totals.reduce((most, total) => Math.max(most, total.most ?? NaN), -Infinity)),
  ];
}

export class Annotations implements View {
  private readonly table = new Table("Regions and points");
  readonly section = new Section("annotations", "Regions and points", [], [this.table.element]);

  constructor(private readonly job: Job) {}

  show(query: Query): void {
    const source = query.filters.time ? "history" : "lifetime";
    const rows = source === "history" ? this.fromHistory(query) : this.fromLifetime(query);
    this.section.setScope(
      "What the program marked through uctrace.h: a region's durations, a point's values." +
        (query.omitsCalls ? " They belong to no call, transport or device." : ""),
      query.scope(source, true),
    );
    this.section.setEmpty(rows.length === 0 && "There is no region or point to show.");
    const spread = source === "history" ? [] : ["Deviation", "Least", "Most"];
    this.table.show(["Label", "Count", "Time", "Mean", ...spread], rows);
  }

  private fromLifetime(query: Query): Row[] {
    const labels = new Map<string, Map<string, LabelTotal[]>>();
    for (const actor of query.actors) {
      for (const total of actor.process?.labels ?? []) {
        if (total.count + total.open === 0) continue;
        const key = `${total.region ? "a" : "b"}${total.name}`;
        const byActor = entryOf(labels, key, () => new Map<string, LabelTotal[]>());
        entryOf(byActor, actor.name, () => []).push(total);
      }
    }
    return [...labels]
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([, byActor]) => {
        const totals = [...byActor.values()].flat();
        return {
          label: totals[0].name,
          note: [totals[0].region ? "region" : "point", openText(totals)]
            .filter(Boolean)
            .join(", "),
          cells: statistics(totals),
          children: [...byActor].map(([label, own]) => ({
            label,
            note: openText(own),
            cells: statistics(own),
          })),
        };
      });
  }

  private fromHistory(query: Query): Row[] {
    const { job } = this;
    const { series } = job;
    const all = new Tally();
    query.each("history", (s, sums) => {
      if (series.kind[s] !== Kind.Region && series.kind[s] !== Kind.Point) return;
      all.add(s, sums, `${series.kind[s]} ${series.name[s]}`, series.actor[s]);
    });
    const isRegion = (tally: Tally) => series.kind[tally.series] === Kind.Region;
    const cells = (tally: Tally) => [
      count(tally.count),
      isRegion(tally) ? duration(tally.time) : "",
      isRegion(tally) && tally.count > 0 ? durationText(tally.time / tally.count) : "",
    ];
    return all.by("time").map((label) => ({
      label: job.text(series.name[label.series]),
      note: isRegion(label) ? "region" : "point",
      cells: cells(label),
      children: [...label.children.values()].map((own) => ({
        label: job.actors[series.actor[own.series]].name,
        cells: cells(own),
      })),
    }));
  }
}
