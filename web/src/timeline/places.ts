// Where on the timeline a finding can be seen.
import type { Finding } from "../data/description";
import type { Actor, Job, Span } from "../data/job";
import { Category, Kind, RowFlag, wrapped } from "../data/vocabulary";
import { findMeetings } from "./paint_links";

export interface Place {
  span: Span;
  culprits: number[];
  /** The call to select. */
  row?: number;
}

const endings = ["mpi-error", "crash", "early-exit", "killed", "error-exit"];
const hangs = ["unreachable", "collective-mismatch", "deadlock", "absent-rank", "inconclusive"];

function padded(from: number, to: number, before = 0.03, after = before): Span {
  const length = Math.max(to - from, 1000);
  return { from: from - before * length, to: from + (1 + after) * length };
}

/** Its MPI calls that are held one by one. */
function callsOf(job: Job, actor: Actor): number[] {
  const { rows, series } = job;
  const calls: number[] = [];
  for (let row = actor.firstRow; row < actor.endRow; row++) {
    const s = rows.series[row];
    if (series.kind[s] !== Kind.Call || rows.flags[row] & RowFlag.Summary) continue;
    if (series.category[s] !== Category.StartOrEnd || rows.flags[row]) calls.push(row);
  }
  return calls;
}

/** The run between MPI_Init and MPI_Finalize, as far as most rings still hold it. */
function recordedRun(job: Job): Span {
  const running = job.about.processes.filter((process) => process.run > 0);
  if (running.length === 0) return job.whole;
  const starts = running.map(({ gaps, runStart, mainThread }) =>
    gaps.reduce(
      (from, gap) => (gap.cause === wrapped && gap.thread === mainThread ? gap.callsEnd : from),
      runStart,
    ),
  );
  const end = running.reduce((to, process) => Math.max(to, process.runStart + process.run), 0);
  return padded(starts.sort((a, b) => a - b)[(starts.length - 1) >> 1], end);
}

/** A few consecutive collectives at which the culprits were as late as they usually are. */
function lateArrivals(job: Job, culprits: number[]): Span | undefined {
  const blamed = new Set(culprits);
  const meetings = findMeetings(job).filter(({ late }) => blamed.has(job.actorOf(late).id));
  const delays = meetings.map(({ late, first }) => job.rows.start[late] - first);
  // Half of the time lost is lost in delays of at least this length.
  const sorted = [...delays].sort((a, b) => b - a);
  let rest = sorted.slice(1).reduce((a, b) => a + b, 0) / 2;
  const typical = sorted.slice(1).find((delay) => (rest -= delay) <= 0) ?? sorted[0];
  const telling = meetings.filter((_, i) => delays[i] >= typical / 2 && delays[i] <= typical * 2);
  const last = telling.at(-2) ?? telling.at(-1);
  if (!last) return undefined;
  const end = job.endOf(last.late);
  const shown = telling.filter(({ first }) => first <= last.first && end - first < 12 * typical);
  return padded((shown.at(-4) ?? shown.at(0) ?? last).first, end, 0.04);
}

/** About two rounds of a master's messages to each of its workers. */
function rounds(job: Job, master: number): Span | undefined {
  const { messages, rows } = job;
  const own = (ends: Int32Array) =>
    [...ends.keys()].filter((i) => job.actorOf(ends[i]).id === master);
  const [sent, received] = [own(messages.from), own(messages.to)];
  const [chosen, far] = sent.length > 1 ? [sent, messages.to] : [received, messages.from];
  const times = chosen.map((i) => rows.start[messages.from[i]]).sort((a, b) => a - b);
  const workers = new Set(chosen.map((i) => job.actorOf(far[i]))).size;
  // The last round often only tells the workers to stop.
  const last = times.length - 1 - (times.length > 3 * workers ? workers - 1 : 0);
  const first = Math.max(0, last - (workers <= 4 ? 3 : 2) * workers);
  return last > first ? padded(times[first], times[last]) : undefined;
}

function near(job: Job, moment: number): Span {
  const reach = job.whole.to / 10;
  return { from: Math.max(moment - reach, 0), to: Math.min(moment + reach, job.whole.to) };
}

/** The calls that never returned, with what led to them. */
function hang(job: Job, finding: Finding): Place | undefined {
  const involved = new Set([...finding.culprits, ...finding.evidence.map((fact) => fact.actor)]);
  const histories = [...involved].map((id) => callsOf(job, job.actors[id])).filter((c) => c.length);
  if (histories.length === 0) return undefined;
  const startOf = (calls: number[], back: number) => job.rows.start[calls.at(-back) ?? calls[0]];
  const stuck = histories.map((calls) => startOf(calls, 1)).sort((a, b) => a - b);
  const lead = histories.reduce((from, calls) => Math.min(from, startOf(calls, 8)), stuck[0]);
  const latest = stuck[stuck.length - 1];
  const span = padded(lead, Math.max(latest, lead + 2e4), 0.1, 1.3);
  span.to = Math.min(span.to, job.whole.to + 0.15 * (job.whole.to - span.from));
  return { span, culprits: finding.culprits };
}

/** The first death, with the calls before it. */
function ending(job: Job, finding: Finding): Place | undefined {
  const actor = job.actors[finding.culprits.at(0) ?? job.ordered[0].id];
  if (!actor.process) return undefined;
  const calls = callsOf(job, actor);
  const lead = calls.at(-6) ?? calls.at(0);
  const last = calls.at(-1);
  const { start, end } = actor.process;
  const { culprits } = finding;
  if (lead === undefined || last === undefined)
    return { span: padded(start, end, 0.05, 0.3), culprits };
  const row =
    calls.filter((each) => job.rows.flags[each] & (RowFlag.Failed | RowFlag.Unfinished)).pop() ??
    last;
  // Dying may take a thousand times as long as those calls, and would squeeze them into one pixel.
  const from = job.rows.start[lead];
  const done = job.rows.flags[last] & RowFlag.Unfinished ? job.rows.start[last] : job.endOf(last);
  return { span: padded(from, Math.min(end, 2 * done - from), 0.05, 0.3), culprits, row };
}

/** A call at a site that the finding cites: one that failed, or else the longest. */
function citedCall(job: Job, finding: Finding): Place | undefined {
  const { rows, series } = job;
  for (const fact of finding.evidence.filter((each) => each.site).slice(0, 16)) {
    const calls = callsOf(job, job.actors[fact.actor]);
    const cited = calls.filter((row) => job.text(series.site[rows.series[row]]) === fact.site);
    if (cited.length === 0) continue;
    const row =
      cited.find((each) => rows.flags[each] & RowFlag.Failed) ??
      cited.reduce((a, b) => (rows.span[b] > rows.span[a] ? b : a));
    const index = calls.indexOf(row);
    const [from, to] = [
      calls[Math.max(index - 4, 0)],
      calls[Math.min(index + 4, calls.length - 1)],
    ];
    return { span: padded(rows.start[from], job.endOf(to), 0.1), culprits: finding.culprits, row };
  }
  return undefined;
}

/** A call in which another rank waited for the culprits. */
function waitOf(job: Job, finding: Finding): Place | undefined {
  const evidence = finding.evidence.filter((fact) => !finding.culprits.includes(fact.actor));
  return citedCall(job, { ...finding, evidence });
}

export function placeOf(job: Job, finding: Finding): Place {
  const { kind, culprits } = finding;
  const around = (span?: Span) => span && { span, culprits };
  let place: Place | undefined;
  if (finding.moment !== null) place = around(near(job, finding.moment));
  else if (kind === "late-rank")
    place = around(lateArrivals(job, culprits)) ?? waitOf(job, finding);
  else if (kind === "serialization") place = around(rounds(job, culprits[0]));
  else if (hangs.includes(kind)) place = hang(job, finding);
  else if (endings.includes(kind) || kind === "gpu-error") place = ending(job, finding);
  return place ?? citedCall(job, finding) ?? { span: recordedRun(job), culprits };
}

/** The span that was asked for; else that of a failure, of time lost in waiting, or the run. */
export function openingPlace(job: Job): Place {
  const { findings, detail, length } = job.about;
  const shown = findings.find(({ kind }, index) =>
    index === 0 ? kind !== "healthy" : kind === "late-rank" || kind === "serialization",
  );
  if (detail.from > 0 || detail.to < length) {
    return { span: padded(detail.from, detail.to, 0.01), culprits: shown?.culprits ?? [] };
  }
  return shown ? placeOf(job, shown) : { span: recordedRun(job), culprits: [] };
}
