// The UCT operations and handlers behind each MPI call.
import type { Job } from "../data/job";
import type { Query } from "../data/query";
import { Kind, SeriesFlag } from "../data/vocabulary";
import { sizeText } from "../ui/format";
import { Section, type View } from "../ui/section";
import { count, size, Table } from "../ui/table";
import { Tally } from "./tally";

export class Operations implements View {
  private readonly table = new Table("UCT operations by MPI call", 4, 1);
  readonly section = new Section("operations", "Behind each call", [], [this.table.element]);

  constructor(private readonly job: Job) {}

  show(query: Query): void {
    const { job } = this;
    const { series } = job;
    const all = new Tally();
    const isDoubtful = (s: number) => series.flags[s] & SeriesFlag.CauseUnknown;
    query.each("history", (s, sums) => {
      if (series.kind[s] !== Kind.Uct || sums.count[s] === 0) return;
      all.add(s, sums, series.call[s], `${series.route[s]} ${series.handler[s]} ${isDoubtful(s)}`);
    });
    this.section.setScope(
      "Operations that UCX issued later count for the call that asked for them. " +
        "The handler runs in the receiver.",
      query.scope("history"),
    );
    this.section.setEmpty(all.count === 0 && "There is no UCT operation to show.");
    const figures = (tally: Tally) => [
      count(tally.count),
      size(tally.bytes),
      sizeText(tally.bytes / tally.count),
    ];
    this.table.show(
      ["Call and operation", "Handler", "Transport", "Device", "Operations", "Bytes", "Mean size"],
      all.by("bytes").map((call) => ({
        label: job.text(series.call[call.series]) || "outside any call",
        cells: ["", "", "", ...figures(call)],
        children: call.by("bytes").map((tally) => {
          const { operation, transport, device } = job.pathOf(tally.series);
          const within = series.call[call.series] !== 0 && isDoubtful(tally.series);
          return {
            label: operation,
            note: within ? "issued meanwhile; its cause is unknown" : "",
            cells: [job.text(series.handler[tally.series]), transport, device, ...figures(tally)],
          };
        }),
      })),
    );
  }
}
