// What lies under the pointer.
import type { Job } from "../data/job";
import { gapCauses, RowFlag, SeriesFlag } from "../data/vocabulary";
import { countText, durationText } from "../ui/format";
import type { Facts } from "../ui/tooltip";
import { rowFacts, summaryFacts } from "./describe";
import { regionHeight, type Lane } from "./layout";

export interface Pick {
  facts: Facts;
  /** In the lane's track, if it is a single event. */
  index?: number;
}

function between(job: Job, { actor, track }: Lane, time: number): Facts | undefined {
  const { process } = actor;
  if (!process || time < process.start || time > process.end) return undefined;
  const thread = track.kind === "regions" || track.kind === "marks" ? 0 : track.thread;
  const gap = process.gaps.find(
    (each) => each.thread === thread && time >= each.start && time <= each.end,
  );
  if (gap) {
    const missing = `${countText(gap.records, "record")} ${gapCauses[gap.cause]}`;
    return { title: `Gap of ${durationText(gap.end - gap.start)}`, lines: [["Missing", missing]] };
  }
  if (track.kind !== "calls") return undefined;
  const next = track.firstWhere((i) => job.rows.start[track.rows[i]] > time);
  const from = next > 0 ? track.ends[next - 1] : process.start;
  const to = next < track.rows.length ? job.rows.start[track.rows[next]] : process.end;
  const site = (index: number) => {
    if (index < 0 || index >= track.rows.length) return "";
    const s = job.rows.series[track.rows[index]];
    return [job.series.name[s], job.series.site[s]].map((id) => job.text(id)).join(" at ");
  };
  return {
    title: `Outside MPI on ${actor.name}`,
    lines: [
      ["For", durationText(to - from)],
      ["After", site(next - 1)],
      ["Before", site(next)],
    ],
  };
}

/** `y` is from the lane's top, and `pixel` the nanoseconds in one. */
export function pick(
  job: Job,
  lane: Lane,
  time: number,
  y: number,
  pixel: number,
): Pick | undefined {
  const { rows, series } = job;
  const { track } = lane;
  const span = { from: time - (track.kind === "marks" ? 16 : 3) * pixel, to: time + 3 * pixel };
  const summaries: number[] = [];
  let best = { index: -1, distance: Infinity };
  for (let [i, end] = track.within(span); i < end; i++) {
    const row = track.rows[i];
    if (track.ends[i] < span.from || series.flags[rows.series[row]] & SeriesFlag.Completion)
      continue;
    if (track.kind === "regions" && track.level[i] !== Math.floor(y / regionHeight)) continue;
    const distance = Math.max(rows.start[row] - time, time - track.ends[i], 0);
    if (rows.flags[row] & RowFlag.Summary) {
      if (distance === 0) summaries.push(row);
      continue;
    }
    // A short bar beside a long one would be hard to hit.
    const handicap = track.ends[i] - rows.start[row] > 4 * pixel ? 2 * pixel : 0;
    if (distance + handicap < best.distance) best = { index: i, distance: distance + handicap };
  }
  const { index } = best;
  if (index >= 0) return { facts: rowFacts(job, track.rows[index], track.ends[index]), index };
  const facts = summaries.length > 0 ? summaryFacts(job, summaries) : between(job, lane, time);
  return facts && { facts };
}
