// A report in a headless browser, handled as a user would.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import playwright, { type Browser, type BrowserType, type Page } from "playwright-core";

export async function launch(name = "chromium"): Promise<Browser> {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = folders.map((folder) => join(folder, name)).find(existsSync);
  assert(executablePath, `there is no ${name} on the PATH`);
  if (!name.startsWith("firefox"))
    return playwright.chromium.launch({
      executablePath,
      args: ["--disable-gpu", "--disable-quic"],
    });
  // Playwright's typed driver needs a patched Firefox. This one speaks WebDriver BiDi to any.
  const { _bidiFirefox } = playwright as unknown as { _bidiFirefox: BrowserType };
  return _bidiFirefox.launch({ executablePath });
}

/** A table's row: its texts, and the exact values behind its figures. */
export interface Line {
  depth: number;
  texts: string[];
  values: number[];
}

export class Report {
  /** Console messages, errors, dialogs and requests. There must be none. */
  readonly troubles: string[] = [];

  constructor(readonly page: Page) {
    page.setDefaultTimeout(100_000);
    page.on("console", (message) => this.troubles.push(`console: ${message.text()}`));
    page.on("pageerror", (error) => this.troubles.push(`error: ${error.stack ?? error.message}`));
    page.on("dialog", (dialog) => {
      this.troubles.push(`dialog: ${dialog.message()}`);
      void dialog.dismiss();
    });
    page.on("request", (request) => {
      if (!request.isNavigationRequest()) this.troubles.push(`request: ${request.url()}`);
    });
  }

  static async blank(browser: Browser): Promise<Report> {
    return new Report(await browser.newPage({ viewport: { width: 1360, height: 860 } }));
  }

  async open(file: string): Promise<void> {
    await this.page.goto(pathToFileURL(file).href);
    await this.settle();
  }

  /** Waits until every view has been drawn. */
  async settle(): Promise<void> {
    await this.page.locator('main[aria-busy="false"], [role="alert"].placeholder').waitFor();
    await this.page.evaluate(() => new Promise((drawn) => requestAnimationFrame(drawn)));
    assert.deepEqual(this.troubles, []);
  }

  async resize(width: number): Promise<void> {
    await this.page.setViewportSize({ width, height: this.page.viewportSize()?.height ?? 0 });
    for (let frame = 0; frame < 3; frame++) await this.settle();
  }

  async text(selector: string): Promise<string> {
    return (await this.page.locator(selector).allInnerTexts()).join("\n");
  }

  async press(name: string, within = "main"): Promise<void> {
    await this.page.locator(within).getByRole("button", { name, exact: true }).click();
    await this.settle();
  }

  async choose(section: string, option: string): Promise<void> {
    await this.page.locator(`${section} .choice`).getByText(option, { exact: true }).click();
    await this.settle();
  }

  async type(field: string, text: string): Promise<void> {
    const input = this.page.getByRole("textbox", { name: field });
    await input.fill(text);
    await input.press("Enter");
    await this.settle();
  }

  async pick(filter: string, value: string): Promise<void> {
    await this.page.locator(".picker summary", { hasText: filter }).click();
    await this.page.getByRole("checkbox", { name: value, exact: true }).check();
    await this.page.keyboard.press("Escape");
    await this.settle();
  }

  /** All rows of a table, down to `depth`. */
  async table(name: string, depth = 0): Promise<Line[]> {
    return this.page.evaluate(
      ([selector, deepest]) => {
        const closed = Array.from(
          { length: deepest },
          (_, level) => `${selector} [data-depth="${level}"] [aria-expanded="false"]`,
        );
        const openers = [`${selector} button.link`, ...closed].join();
        for (let next; (next = document.querySelector<HTMLElement>(openers));) next.click();
        return [...document.querySelectorAll<HTMLElement>(`${selector} tbody tr`)]
          .filter((row) => row.checkVisibility() && Number(row.dataset.depth) <= deepest)
          .map((row) => ({
            depth: Number(row.dataset.depth),
            texts: [...row.children].map((cell) => cell.firstChild?.textContent ?? ""),
            values: [...row.children].map((cell) => Number(cell.getAttribute("data-value"))),
          }));
      },
      [`table[aria-label="${name}"]`, depth] as const,
    );
  }

  /** What the timeline shows, in nanoseconds. */
  async timeline() {
    const { from, to, arrows } = await this.page
      .locator(".lanes")
      .evaluate((lanes: HTMLElement) => Object.fromEntries(Object.entries(lanes.dataset)));
    return { from: Number(from), length: Number(to) - Number(from), arrows: Number(arrows) };
  }

  /** The share of a horizontal line through the timeline that has this colour of style.css. */
  async shareOf(colour: string, y: number): Promise<number> {
    return this.page.locator(".lanes canvas").evaluate(
      (canvas: HTMLCanvasElement, [name, row]) => {
        const copy = new OffscreenCanvas(canvas.width - 130, 1).getContext("2d");
        if (!copy) return NaN;
        copy.drawImage(canvas, -130, -row);
        const pixels = new Uint32Array(copy.getImageData(0, 0, copy.canvas.width, 1).data.buffer);
        const hex = getComputedStyle(canvas).getPropertyValue(`--${name}`).trim().slice(1);
        const wanted = parseInt(`ff${hex.slice(4)}${hex.slice(2, 4)}${hex.slice(0, 2)}`, 16);
        return pixels.filter((pixel) => pixel === wanted).length / pixels.length;
      },
      [colour, y] as const,
    );
  }

  /** The tooltips along such a line. */
  async tooltipsAlong(y: number, step = 40, within = ".lanes"): Promise<string> {
    return this.page.locator(`${within} canvas`).evaluate(
      (canvas, [row, pixels]) => {
        const box = canvas.getBoundingClientRect();
        const tooltip = document.querySelector<HTMLElement>(".tooltip");
        const seen = new Set<string>();
        for (let clientX = box.left + 130; clientX < box.right; clientX += pixels) {
          canvas.dispatchEvent(
            new PointerEvent("pointermove", { clientX, clientY: box.top + row }),
          );
          if (tooltip && !tooltip.hidden) seen.add(tooltip.innerText.replace(/\s+/g, " "));
        }
        canvas.dispatchEvent(new PointerEvent("pointerleave"));
        return [...seen].join("\n");
      },
      [y, step] as const,
    );
  }
}
