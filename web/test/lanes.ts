// What a page must show of a long run, of threads, and of lanes that hold no single events.
import assert from "node:assert/strict";
import type { Report } from "./browser";

/** Rank 1 of 2 sleeps five times as long in each step from some moment on. */
export async function slowdown(report: Report) {
  assert.match(await report.text('[data-kind="slowdown"]'), /rank 1 took longer outside MPI/);
  const tooltips = await report.tooltipsAlong(122 + 18 + 9, 8, "#pace");
  const steps = [...tooltips.matchAll(/Calls per second ([\d.]+) Outside MPI (\d+)% in rank 1/g)];
  const rates = steps.map(([, rate]) => Number(rate));
  assert(rates.length > 8, tooltips);
  const quarter = rates.length >> 2;
  assert(Math.max(...rates.slice(0, quarter)) > 2 * Math.min(...rates.slice(-quarter)), tooltips);
  assert(Math.max(...steps.slice(-quarter).map(([, , percent]) => Number(percent))) > 70, tooltips);

  await report.press("Whole run");
  const whole = await report.timeline();
  await report.press("Show on timeline: Slowdown");
  assert(Math.abs((await report.timeline()).length / whole.length - 0.2) < 0.03);
  await report.page.locator("#pace canvas").click({ position: { x: 800, y: 60 } });
  await report.settle();
  assert(Math.abs((await report.timeline()).length / whole.length - 1 / 64) < 0.003);
  await report.type("Ranks", "1");
  assert.match(await report.tooltipsAlong(122 + 9, 40, "#pace"), /in rank 1/);
}

/** Each of 2 ranks has a second thread, which alone calls MPI_Sendrecv. */
export async function threads(report: Report) {
  await report.press("Whole run");
  const lines: string[] = [];
  for (let y = 11; y < 180; y += 11) lines.push(await report.tooltipsAlong(y, 2));
  const lineOf = (call: string) => lines.findIndex((line) => line.includes(`${call} on rank 0`));
  assert(lineOf("MPI_Init_thread") >= 0 && lineOf("MPI_Sendrecv") > lineOf("MPI_Init_thread"));
  await report.page.locator(".lanes").focus();
  let chosen = "";
  for (const key of ["n", "ArrowUp", "ArrowUp", "ArrowUp", "ArrowDown", "ArrowDown", "ArrowDown"]) {
    await report.page.keyboard.press(key);
    await report.settle();
    chosen += await report.text(".chosen");
  }
  assert.match(chosen, /MPI_Sendrecv on rank 0[^]*MPI_Sendrecv on rank 1/);
}

/** Of the late rank's job: a span of time that cuts the end off rank 0's first MPI_Allreduce. */
export async function meansWholeCalls(report: Report) {
  await report.type("Ranks", "0");
  const allreduce = async (to: number) => {
    await report.type("To, in seconds", `${to / 1e9}`);
    const rows = await report.table("Time by call and call site", 1);
    return rows.find(({ texts }) => texts[0] === "MPI_Allreduce");
  };
  await report.press("Whole run");
  let [early, late] = [0, (await report.timeline()).length];
  while (late - early > 5e6) {
    const middle = (early + late) / 2;
    if (await allreduce(middle)) late = middle;
    else early = middle;
  }
  const cut = await allreduce(late);
  assert(cut?.values[3] === 1 && cut.values[1] <= 5e6, JSON.stringify(cut));
  assert.match(cut.texts[4], /^(\d\d+(\.\d+)? ms|[\d.]+ s)$/);
  await report.press("Clear");
}

/** Of a job whose rank 5 has no dump, and whose events are mostly summed. */
export async function explainsSummedAndBlankLanes(report: Report) {
  await report.press("Whole run");
  await report.type("Ranks", "4-5");
  await report.page.locator(".lanes").click({ position: { x: 40, y: 20 } });
  await report.settle();
  const legend = await report.text("#timeline");
  assert.match(legend, /A blank lane has no record/);
  assert.match(legend, /UCX's operations are held only as sums/);
  await report.page.locator(".lanes").click({ position: { x: 40, y: 20 } });
  await report.press("Clear");
}
