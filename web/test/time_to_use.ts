// Usage: node time_to_use.cjs FILE.html
// Prints the seconds until every view is drawn and the timeline has answered a click, and then
// those that a filter takes to redraw them all.
import { launch, Report } from "./browser";

async function seconds(act: () => Promise<void>): Promise<string> {
  const start = performance.now();
  await act();
  return ((performance.now() - start) / 1000).toFixed(2);
}

async function measure(file: string) {
  const browser = await launch();
  try {
    const report = await Report.blank(browser);
    const opening = await seconds(async () => {
      await report.open(file);
      await report.press("Zoom in");
    });
    console.log(opening, await seconds(() => report.press("As in timeline")));
  } finally {
    await browser.close();
  }
}

void measure(process.argv[2]);
