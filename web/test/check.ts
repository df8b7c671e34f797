// Usage: node check.cjs SCENE BROWSER [FOLDER]
// Checks job.html against stats.json and diagnose.json. Leaves the page and pictures in FOLDER.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { launch, Report } from "./browser";
import { checkTotals, checkTransports, type Stats } from "./numbers";
import { scenes } from "./scenes";

interface Diagnosis {
  verdict: string;
  findings: { kind: string }[];
}

const read = (file: string): unknown => JSON.parse(readFileSync(file, "utf8"));

async function check(scene: string, browserName: string, folder?: string) {
  const stats = read("stats.json") as Stats;
  const { verdict, findings } = read("diagnose.json") as Diagnosis;
  const browser = await launch(browserName);
  try {
    const report = await Report.blank(browser);
    if (folder) copyFileSync("job.html", join(folder, `${scene}.html`));
    await report.open("job.html");
    for (const width of folder ? [960, 1280, report.page.viewportSize()?.width ?? 0] : []) {
      await report.resize(width);
      const path = join(folder ?? "", `${scene}-${width}.png`);
      await report.page.screenshot({ path, fullPage: true });
    }
    const kinds = await report.page
      .locator(".finding")
      .evaluateAll((all) => all.map((finding) => finding.dataset.kind));
    assert.deepEqual(new Set(kinds), new Set([verdict, ...findings.map(({ kind }) => kind)]));
    assert.equal(kinds[0], verdict);
    if (scene === "gdr")
      await checkTransports(report, stats.transports); // It has no MPI.
    else if (scene !== "otherLayer") await checkTotals(report, stats);
    await scenes[scene](report, stats);
    await report.settle();
  } finally {
    await browser.close();
  }
}

void check(process.argv[2], process.argv[3], process.argv[4]);
