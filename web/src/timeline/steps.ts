// Which event the keys select next.
import type { Job, Span } from "../data/job";
import { RowFlag } from "../data/vocabulary";
import type { Lane, Layout } from "./layout";
import type { Chosen } from "./paint";

/** Of the single events that are in view. */
function nearest(job: Job, lane: Lane, span: Span, time: number): Chosen | undefined {
  const { track } = lane;
  let best: Chosen | undefined;
  let least = Infinity;
  for (let [index, end] = track.within(span); index < end; index++) {
    const row = track.rows[index];
    if (job.rows.flags[row] & RowFlag.Summary || track.ends[index] < span.from) continue;
    const distance = Math.max(job.rows.start[row] - time, time - track.ends[index], 0);
    if (distance < least) [best, least] = [{ lane, index }, distance];
  }
  return best;
}

/** A selection that has left the view is no place to go on from, and no step crosses sums. */
export function stepFrom(
  job: Job,
  layout: Layout,
  span: Span,
  chosen: Chosen | undefined,
  events: number,
  lanes: number,
): Chosen | undefined {
  let time = span.from;
  if (chosen) {
    const { rows, ends } = chosen.lane.track;
    const start = job.rows.start[rows[chosen.index]];
    const inView = start <= span.to && ends[chosen.index] >= span.from;
    const index = chosen.index + events;
    if (inView && lanes === 0) {
      return index in rows && !(job.rows.flags[rows[index]] & RowFlag.Summary)
        ? { ...chosen, index }
        : undefined;
    }
    if (inView) time = Math.max(start, span.from);
  }
  const first = chosen ? layout.lanes.indexOf(chosen.lane) + lanes : 0;
  for (let i = first; i in layout.lanes; i += (chosen && lanes) || 1) {
    const found = nearest(job, layout.lanes[i], span, time);
    if (found) return found;
  }
  return undefined;
}
