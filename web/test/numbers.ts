// Holds a page's tables against the answer of `stats`.
import assert from "node:assert/strict";
import type { Report } from "./browser";

export interface Stats {
  calls: { rank: number; name: string; count: number; seconds: number }[];
  pairs: { src: number; dst: number; messages: number; bytes: number }[];
  transports: {
    src: number;
    dst: number | null;
    transport: string;
    device: string;
    op: string;
    count: number;
    bytes: number;
  }[];
  gpu_pairs: { messages: number; bytes: number; src_memory: string; dst_memory: string }[];
  losses: { overwritten: number }[];
}

type Entry = [key: string, ...numbers: number[]];

/** Sums by key, in an order that can be compared. */
function summed(entries: Entry[]): Entry[] {
  const sums = new Map<string, number[]>();
  for (const [key, ...numbers] of entries) {
    sums.set(
      key,
      numbers.map((number, i) => number + (sums.get(key)?.[i] ?? 0)),
    );
  }
  return [...sums].map(([key, numbers]): Entry => [key, ...numbers]).sort();
}

/** Without `exactTimes`, the page may lack the time of calls that were too short to be timed. */
export async function checkCalls(report: Report, calls: Stats["calls"], exactTimes = true) {
  let stuck = false;
  const shown = (await report.table("Time by call and call site", 1)).flatMap(
    ({ depth, texts, values }): Entry[] => {
      if (depth === 0) stuck = texts[0] === "Not returned";
      // `stats` has no time for a call that has not returned.
      return depth === 1 ? [[texts[0], values[3], stuck ? 0 : values[1]]] : [];
    },
  );
  const expected = summed(calls.map((call) => [call.name, call.count, call.seconds * 1e9]));
  assert(expected.length > 0);
  assert.deepEqual(
    summed(shown).map(([name, count]) => [name, count]),
    expected.map(([name, count]) => [name, count]),
  );
  summed(shown).forEach(([name, , time], i) => {
    const missing = expected[i][2] - time;
    const slack = exactTimes ? 1 : 2 * expected[i][1];
    assert(missing > -slack && (missing < slack || !exactTimes), `${name} lacks ${missing} ns`);
  });
}

/** The table lists those with the most bytes. */
async function checkFlows(report: Report, expected: Entry[]) {
  const rows = await report.table("Pairs");
  const shown = summed(
    rows.map(({ texts, values }) => [`${texts[0]} ${texts[1]}`, values[3], values[4]]),
  );
  const all = summed(expected);
  assert(all.length > 0);
  assert.equal(shown.length, Math.min(all.length, 1000));
  const keys = new Set(shown.map(([key]) => key));
  assert.deepEqual(
    shown,
    all.filter(([key]) => keys.has(key)),
  );
  const least = Math.min(...shown.map(([, , bytes]) => bytes));
  assert(all.every(([key, , bytes]) => keys.has(key) || bytes <= least));
}

const rankName = (rank: number | null) => (rank === null ? "unknown" : `rank ${rank}`);

export async function checkPairs(report: Report, pairs: Stats["pairs"], name = rankName) {
  await checkFlows(
    report,
    pairs.map((pair) => [`${name(pair.src)} ${name(pair.dst)}`, pair.messages, pair.bytes]),
  );
}

/** The matrix must be showing the UCT layer. */
export async function checkUctPairs(report: Report, transports: Stats["transports"]) {
  await checkFlows(
    report,
    transports.map(({ src, dst, op, count, bytes }) => {
      const ends = op.startsWith("get") ? [dst, src] : [src, dst];
      return [ends.map(rankName).join(" "), count, bytes];
    }),
  );
}

export async function checkTransports(report: Report, transports: Stats["transports"]) {
  const shown = await report.table("Transports");
  const used = transports.filter((row) => row.count > 0);
  assert.deepEqual(
    summed(shown.map(({ texts, values }) => [texts.slice(0, 3).join(), values[3], values[4]])),
    summed(used.map((row) => [[row.transport, row.device, row.op].join(), row.count, row.bytes])),
  );
}

export async function checkTotals(
  report: Report,
  stats: Pick<Stats, "calls" | "pairs" | "transports">,
  exactTimes = true,
) {
  await checkCalls(report, stats.calls, exactTimes);
  await checkPairs(report, stats.pairs);
  await checkTransports(report, stats.transports);
}
