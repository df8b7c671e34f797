// How the page of the late rank takes keys, typing and the browser's own buttons.
import assert from "node:assert/strict";
import type { Report } from "./browser";

export async function takesKeysAndFiltersAsTyped(report: Report) {
  const { page } = report;
  const press = async (key: string) => {
    await page.keyboard.press(key);
    await report.settle();
    return report.timeline();
  };
  await report.press("Show on timeline: Late rank");
  for (let i = 0; i < 9; i++) await report.press("Zoom in");
  const close = await report.timeline();
  assert((await press("-")).length > 1.9 * close.length, "the keys are dead after a button");

  const strip = await page.locator(".overview").boundingBox();
  assert(strip);
  const near = await report.timeline();
  const whole = await press("0");
  await page.evaluate(
    (span) => (location.hash = `span=${span}`),
    `${near.from}_${near.from + near.length}`,
  );
  await report.settle();
  const x = strip.x + 124 + (near.from / whole.length) * (strip.width - 124) - 3;
  await page.mouse.move(x, strip.y + 10);
  await page.mouse.down();
  await page.mouse.move(x - 60, strip.y + 10);
  await page.mouse.up();
  await report.settle();
  const dragged = await report.timeline();
  assert(dragged.from < near.from && Math.abs(dragged.length / near.length - 1) < 0.01);
  for (const key of ["N", "ArrowDown", "ArrowDown"])
    assert.equal((await press(key)).from, dragged.from, key);

  await page.locator("#sizes").scrollIntoViewIfNeeded();
  const scrolled = await page.evaluate(() => scrollY);
  await page.getByRole("textbox", { name: "From, in seconds" }).evaluate((field) => field.focus());
  await page.keyboard.press("Tab");
  assert.equal(await page.evaluate(() => scrollY), scrolled);
  await report.type("Ranks", "all");
  await report.type("To, in seconds", "2s");
  assert.equal(await report.text(".problem"), "");
  await report.type("Ranks", "99");
  assert.equal(await report.text(".problem"), "The job has no rank 99, only 0-3.");
  await report.press("Clear");
}

export async function keepsTheViewInItsAddress(report: Report) {
  const { page } = report;
  const view = async () => {
    await report.settle();
    const { from, length } = await report.timeline();
    const lanes = await page.locator(".lanes").boundingBox();
    return [
      Math.round(from / 1000),
      Math.round(length / 1000),
      lanes?.height,
      await report.text(".chosen, .picker > summary"),
    ];
  };
  await report.press("Show on timeline: Late rank");
  await page.locator(".lanes").click({ position: { x: 40, y: 20 } });
  await page.keyboard.press("n");
  await report.pick("MPI call", "MPI_Allreduce");
  await page.waitForURL(/calls=MPI_Allreduce.*call=\d+&open=0/);
  const chosen = await view();
  await page.reload();
  assert.deepEqual(await view(), chosen);

  await report.press("Clear");
  await page.waitForURL((url) => !url.hash.includes("calls="));
  await page.goBack();
  assert.deepEqual(await view(), chosen);
  await page.evaluate(() => (location.hash = "span=x_1&call=-5&open=a&layers=7&ranks="));
  await report.settle();
}
