// What the report of each job of tests/report/ and tests/gpu/ must show.
import assert from "node:assert/strict";
import type { Report } from "./browser";
import { checkCalls, checkPairs, checkTotals, checkTransports, checkUctPairs } from "./numbers";
import type { Stats } from "./numbers";
import { keepsTheViewInItsAddress, takesKeysAndFiltersAsTyped } from "./handling";
import { explainsSummedAndBlankLanes, meansWholeCalls, slowdown, threads } from "./lanes";

const markup = "</script><img src=x onerror=alert(1)>{b|x}&amp;";

/** A line through the bars of a lane that begins at `top`, above their text. */
const bars = (top: number) => top + 11;

async function deadlock(report: Report) {
  assert.match(await report.text(".finding.bad"), /Deadlock[^]*MPI_Send[^]*scenes\.c:\d+/);
  await report.press("Whole run");
  await report.press("Show on timeline: Deadlock");
  for (const rank of [0, 1, 2, 3]) {
    assert((await report.shareOf("stuck", bars(44 * rank))) > 0.2);
    const call = rank < 2 ? `MPI_Send .*4 MiB to rank ${1 - rank}` : "MPI_Barrier";
    assert.match(await report.tooltipsAlong(bars(44 * rank)), RegExp(call));
  }
  assert.match(await report.text("#timeline .legend"), /the rank that a stuck call names/);
}

async function waits(report: Report) {
  assert.match(await report.text("#timeline .legend"), /the rank that a stuck call names/);
  assert.match(
    await report.tooltipsAlong(bars(0)),
    /MPI_Wait on rank 0 .*Waits for MPI_Irecv.* from rank 1/,
  );
  const halves = await report.tooltipsAlong(bars(44), 1);
  assert.match(halves, /Message .*to MPI_PROC_NULL .*Receives 8 B from rank 0, tag 5/);
  const calls = await report.table("Time by call and call site", 1);
  const hung = calls.filter(({ texts }) => texts[0] === "MPI_Wait");
  assert.deepEqual(
    hung.map(({ values }) => [values[3], values[1] > 0]),
    [[2, true]],
  );

  await report.page.setViewportSize({ width: 960, height: 800 });
  await report.table("Time by call and call site", 2);
  for (const part of [".evidence", "#time .table"]) {
    const overflow = await report.page
      .locator(part)
      .first()
      .evaluate((box) => box.scrollWidth - box.clientWidth);
    assert(overflow <= 1, `${part} is cut off by ${overflow} px`);
  }
}

async function zoomAndPan(report: Report) {
  const { page } = report;
  const first = await report.timeline();
  const after = async (act: Promise<void>) => {
    await act;
    await report.settle();
    return report.timeline();
  };
  const near = (a: number, b: number) => assert(Math.abs(a / b - 1) < 0.02, `${a} is not ${b}`);
  near((await after(report.press("Zoom in"))).length, first.length / 2);
  await page.locator(".lanes").focus();
  const quarter = await after(page.keyboard.press("+"));
  near(quarter.length, first.length / 4);
  const box = await page.locator(".lanes").boundingBox();
  assert(box);
  const drag = async (from: number, to: number) => {
    await page.mouse.move(box.x + from, box.y + 20);
    await page.mouse.down();
    await page.mouse.move(box.x + to, box.y + 20);
    await page.mouse.up();
  };
  const pixel = quarter.length / (box.width - 124);
  near((await after(drag(700, 400))).from - quarter.from, 300 * pixel);
  await page.keyboard.down("Shift");
  near((await after(drag(400, 500))).length, 100 * pixel);
  await page.keyboard.up("Shift");
  await page.mouse.wheel(0, 300);
  await page.waitForFunction((length) => {
    const { from, to } = document.querySelector<HTMLElement>(".lanes")?.dataset ?? {};
    return Number(to) - Number(from) > length;
  }, 150 * pixel);
  assert.equal((await after(page.keyboard.press("0"))).from, 0);
  await after(page.keyboard.press("n"));
  assert.match(await report.text(".chosen"), /MPI_Init on rank 0/);
}

async function late(report: Report) {
  // The lanes are calls and regions, and rank 0 has points too.
  const tops = [0, 83, 146, 209];
  const isPlain = async () => {
    assert.match(await report.text("#timeline .legend"), /came later\s+late arrival/);
    const busy = await Promise.all(tops.map((top) => report.shareOf("computation", bars(top))));
    assert(busy[2] > 0.5 && [0, 1, 3].every((rank) => busy[rank] < busy[2] * 0.7), busy.join());
    assert.match(await report.tooltipsAlong(bars(tops[3])), /MPI_Allreduce .* for rank 2/);
  };
  await isPlain();
  await zoomAndPan(report);
  await takesKeysAndFiltersAsTyped(report);
  await keepsTheViewInItsAddress(report);
  await report.press("Show on timeline: Late rank");
  await isPlain();

  await report.page.locator(".lanes").click({ position: { x: 40, y: 20 } });
  await report.settle();
  assert.match(await report.tooltipsAlong(83 + 10, 3), /ucp_tag_send_nbx on rank 0/);
  assert.match(await report.tooltipsAlong(83 + 36, 3), /uct_ep_am_.* Handler ucp_/);
  const [solve, , residual] = await report.table("Regions and points");
  assert.deepEqual([solve.texts[0], solve.values[1]], ["solve", 32]);
  assert.deepEqual([residual.texts[0], residual.values[1], residual.values[6]], ["residual", 8, 1]);

  // The run ends with the last collective, though the record began with a region before MPI_Init.
  await report.press("Show on timeline: Healthy");
  await report.press("As in timeline");
  const calls = await report.table("Time by call and call site", 1);
  assert.equal(calls.find(({ texts }) => texts[0] === "MPI_Allreduce")?.values[3], 32);
  await report.press("Clear");
  await meansWholeCalls(report);
}

async function farm(report: Report) {
  await report.press("Whole run");
  await report.press("Show on timeline: Serialization");
  const { arrows } = await report.timeline();
  assert(arrows >= 18 && arrows <= 22, `${arrows} arrows are not three rounds`);
  const worker = await report.tooltipsAlong(bars(44));
  assert.match(worker, /MPI_Recv on rank 1 .*Waited .* for rank 0/);
  await report.press("Whole run");
  assert.equal((await report.timeline()).arrows, 48);

  assert(worker.includes(`On ${markup}`), worker);
  assert((await report.tooltipsAlong(88 + 8, 3)).includes(`${markup} on rank 1`));
  assert((await report.text("#timeline .legend")).includes(markup));
  assert.equal((await report.table("Regions and points"))[0].texts[0], markup);
  assert.match(await report.text("h1"), /^<img src=x>/);
  assert.equal(await report.page.locator("img, b").count(), 0);
}

async function sizes(report: Report) {
  const ways = await report.table("Messages by protocol and transport");
  const of = (protocol: string) => ways.filter(({ texts }) => texts[0] === protocol);
  assert.equal(Math.max(...of("eager").map(({ values }) => values[5])), 32 << 10);
  assert.deepEqual(
    of("rendezvous").map(({ values }) => values.slice(2)),
    [[7, 127 << 16, 64 << 10, 4 << 20]],
  );
  await report.pick("MPI call", "MPI_Send");
  const operations = await report.table("UCT operations by MPI call", 1);
  assert.equal(operations[0].texts[0], "MPI_Send");
  const announcing = operations.filter(({ texts }) => texts[1] === "ucp_rndv_rts_handler");
  assert.equal(
    announcing.reduce((sum, { values }) => sum + values[4], 0),
    7,
  );
  // The receiver fetches the data, but they are the sends'.
  await report.pick("Transport", of("rendezvous")[0].texts[1]);
  const calls = await report.table("Time by call and call site", 1);
  const messages = await report.table("Messages by protocol and transport");
  assert.equal(
    calls.find(({ texts }) => texts[0] === "MPI_Send")?.values[3],
    messages.reduce((sum, { values }) => sum + values[2], 0),
  );
}

async function filterByPath(report: Report, stats: Stats) {
  const largest = stats.transports.reduce((a, b) => (b.bytes > a.bytes ? b : a));
  const filters = [
    ["Transport", "transport"],
    ["Operation", "op"],
    ["Device", "device"],
  ] as const;
  for (const [filter, key] of filters) {
    await report.pick(filter, largest[key]);
    const left = stats.transports.filter((row) => row[key] === largest[key] && row.count > 0);
    await checkTransports(report, left);
    await checkUctPairs(report, left);
    const behind = await report.table("UCT operations by MPI call");
    assert.equal(
      behind.reduce((sum, { values }) => sum + values[5], 0),
      left.reduce((sum, { bytes }) => sum + bytes, 0),
    );
    assert.doesNotMatch(await report.text("#time table"), /Computation/);
    await report.press("Clear");
  }
}

async function lammps(report: Report, stats: Stats) {
  assert.match(await report.text("#timeline .legend"), /summed in steps/);
  await report.type("Ranks", "1-2");
  const chosen = (rank: number) => rank === 1 || rank === 2;
  await checkTotals(report, {
    calls: stats.calls.filter((call) => chosen(call.rank)),
    pairs: stats.pairs.filter((pair) => chosen(pair.src) || chosen(pair.dst)),
    transports: stats.transports.filter((row) => chosen(row.src) || chosen(row.dst ?? -1)),
  });
  await report.press("Clear");
  await filterByPath(report, stats);

  await report.pick("MPI call", "MPI_Allreduce");
  await checkCalls(
    report,
    stats.calls.filter((call) => call.name === "MPI_Allreduce"),
  );
  assert.match(await report.text("#communication"), /no point-to-point message/);
  await report.press("Clear");

  // Under a time filter the numbers come from the events and their summaries.
  await report.type("From, in seconds", "0");
  assert.match(await report.text("#communication .scope"), /All events from 0/);
  await checkTotals(report, stats, false);
  const messages = async () =>
    (await report.table("Pairs")).reduce((sum, { values }) => sum + values[3], 0);
  const all = await messages();
  await report.press("Clear");
  await report.press("Show on timeline: Healthy");
  const { from, length } = await report.timeline();
  const messagesWith = async (field: string, time: number) => {
    await report.type(field, `${time / 1e9}`);
    const count = await messages();
    await report.press("Clear");
    return count;
  };
  // On a crowded machine the start or the end takes most of the run, so look for the messages.
  let cut = from + length / 2;
  for (let step = length / 4; step > 1000; step /= 2) {
    const before = await messagesWith("To, in seconds", cut);
    const after = await messagesWith("From, in seconds", cut);
    assert(Math.abs(before + after - all) < 1e-6, `${before} and ${after} do not make ${all}`);
    if (before > 0 && after > 0) return;
    cut += before > 0 ? -step : step;
  }
  assert.fail("no time divides the messages");
}

async function wrapped(report: Report) {
  for (const view of ["timeline", "sizes", "operations"]) {
    assert.match(await report.text(`#${view} .scope`), /wrapped, so this covers only [\d.]+ s to/);
  }
  assert.match(await report.text("#communication .scope"), /Exact totals/);
  await report.press("Whole run");
  assert.match(await report.tooltipsAlong(bars(0)), /Gap of .* records overwritten/);
  await report.press("As in timeline");
  assert.match(await report.text("#communication .scope"), /wrapped/);
}

async function stream(report: Report, stats: Stats) {
  const scope = await report.text("#timeline .scope");
  const counts = [...scope.matchAll(/has gaps: ([\d,]+) records?/g)];
  assert.equal(
    counts.reduce((sum, [, count]) => sum + Number(count.replaceAll(",", "")), 0),
    stats.losses.reduce((sum, { overwritten }) => sum + overwritten, 0),
  );
  await report.press("Whole run");
  assert.match(await report.tooltipsAlong(bars(0), 4), /MPI_Init on[^]*Gap of [^]*MPI_Finalize on/);
  assert.match(await report.text("#sizes .scope"), /has gaps/);
  assert.equal((await report.table("Regions and points"))[0].values[1], 10000);
}

/** The UCT layer by GPU, as "FROM > TO over TRANSPORT" and bytes. */
async function flowsByGpu(report: Report): Promise<[string, number][]> {
  await report.choose("#communication", "UCT");
  await report.choose("#communication", "By GPU");
  const flows = await report.table("Pairs");
  return flows.map(({ texts, values }) => [
    `${texts[0]} > ${texts[1]} over ${texts[2]}`,
    values[4],
  ]);
}

const deviceLabels = (report: Report) => report.page.locator(".topology .amount").allTextContents();

async function gpus(report: Report, stats: Stats) {
  assert.match(await report.text("#findings"), /GPU error[^]*Xid 31[^]*GPU staging/);
  assert.match((await report.page.locator(".part.faulty").textContent()) ?? "", /^GPU 2.*Xid 31$/);
  await report.choose("#communication", "UCT");
  await checkUctPairs(report, stats.transports);
  const onGpu = (await flowsByGpu(report)).filter(([flow]) => flow.includes("GPU"));
  assert.deepEqual(onGpu.sort(), [
    ["GPU 2 > GPU 3 over cuda_ipc", 2 << 20],
    ["GPU 3 > GPU 2 over cuda_ipc", 2 << 20],
    ["GPU 3 > host memory over cuda_copy", 12 << 20],
    ["host memory > GPU 2 over cuda_copy", 12 << 20],
  ]);
  assert.deepEqual(await deviceLabels(report), [
    "cuda_copy 12 MiB",
    "cuda_copy 12 MiB",
    "cuda_ipc 4 MiB",
  ]);
  const messages = await report.table("Messages on GPU memory");
  assert.deepEqual(
    messages.map(({ values }) => values.slice(4)).sort(),
    stats.gpu_pairs.map((pair) => [pair.messages, pair.bytes]).sort(),
  );
  assert.match(
    messages[0].texts.join(),
    /^rank 0 → rank 1,managed memory of GPU 3 .*,managed memory of GPU 2 .*through the host/,
  );

  await report.press("Show on timeline: GPU error");
  const send = /MPI_Send on rank 0 .* Buffer \w+ .*of GPU 3 .* Other end \w+ .*of GPU 2/;
  assert.match(await report.tooltipsAlong(bars(0), 2), send);
  await report.pick("Device", "GPU 3");
  const left = await report.table("Transports");
  assert.equal(left.find(({ texts }) => texts[0] === "cuda_copy")?.texts[2], "get_zcopy");
  assert.equal(left.filter(({ texts }) => texts[0] === "cuda_copy").length, 1);
}

async function gdr(report: Report) {
  const flows = (await flowsByGpu(report)).filter(([flow]) => flow.includes("gdr_copy"));
  // So short a job may end before NVML has given the GPU's number.
  assert.equal(
    flows.join("; ").replaceAll("00d0:ad:00.0", "3"),
    "GPU 3 > host memory over gdr_copy,16; host memory > GPU 3 over gdr_copy,8",
  );
  assert.deepEqual((await deviceLabels(report)).sort(), ["gdr_copy 24 B", "rc_double 4 KiB"]);
}

async function nodes(report: Report, stats: Stats) {
  const opened = await report.timeline();
  assert(Math.abs(opened.from - 100e6) < 1e6 && Math.abs(opened.length - 30e6) < 1e6);
  // The tables of this job alone would leave 250 ms, which hides every wait.
  assert.match(await report.text("#timeline .scope"), /clocks agree to within [\d.]+ µs/);
  assert.match(await report.text(".lacks"), /no readable dump of rank 5/);
  await explainsSummedAndBlankLanes(report);
  await report.choose("#communication", "By node");
  const nodeOf = (rank: number | null) => (rank === 5 ? "unknown" : `node${(rank ?? 0) >> 6}`);
  await checkPairs(report, stats.pairs, nodeOf);
  const graph = await report.page.locator(".topology").textContent();
  assert.match(graph ?? "", /node0.*NUMA 1 · CPUs 32-63.*ranks 32-63.*mlx5_0:1/);
  assert((await report.page.locator(".wire.distant").count()) > 0);
  await report.pick("Node", "node1");
  await checkCalls(
    report,
    stats.calls.filter((call) => call.rank >> 6 === 1),
  );
  // These three steps are held one by one: six messages of each rank in each.
  await report.type("From, in seconds", "0.1");
  await report.type("To, in seconds", "0.13");
  await report.type("Ranks", "64");
  const calls = await report.table("Time by call and call site", 1);
  assert.equal(calls.find(({ texts }) => texts[0] === "MPI_Isend")?.values[3], 18);
  await report.type("Ranks", "none of them");
  assert.match(await report.text(".problem"), /such as 0, 4-7/);
  await report.type("Ranks", "0");
  assert.match(await report.text("#timeline"), /No process fits/);
}

async function fault(report: Report) {
  assert.match(await report.text(".chosen"), /MPI_Waitall on rank 1/);
  assert.match(await report.tooltipsAlong(bars(44), 1), /MPI_Waitall on rank 1/);
  assert((await report.text('[data-part="output"]')).includes(`ERROR: ${markup}`));
  assert.match(
    await report.text('[data-part="stack"]'),
    /Stack of rank 1[^]*fault\s+scenes\.c:\d+[^]*main/,
  );
  assert.match(
    await report.text('[data-part="calls"]'),
    /MPI_Isend\s+scenes\.c:\d+\s+8 B to rank 2[^]*MPI_Waitall/,
  );
}

async function crash(report: Report) {
  assert.match(await report.text("h1"), /heat/);
  await report.page.setViewportSize({ width: 400, height: 800 });
  await report.page.emulateMedia({ colorScheme: "dark" });
  await report.page.waitForFunction(() => document.documentElement.scrollWidth <= innerWidth);
  await report.settle();
}

async function otherLayer(report: Report) {
  await report.press("Whole run");
  const tooltips = await report.tooltipsAlong(44 + 10, 3);
  assert.match(tooltips, /tape_write on rank 0 .*Took 2(\.0+)? s Layer tape .*Size 4 KiB/);
  assert.match(await report.text("#timeline .legend"), /tape/);
}

export const scenes: Record<string, (report: Report, stats: Stats) => Promise<void>> = {
  deadlock,
  waits,
  late,
  slowdown,
  threads,
  farm,
  sizes,
  lammps,
  wrapped,
  stream,
  gpus,
  gdr,
  nodes,
  fault,
  crash,
  otherLayer,
};
