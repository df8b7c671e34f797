// Numbers in words, as uctrace-ctl writes them.

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

export function numberText(value: number): string {
  return grouped.format(value);
}

export function countText(count: number, noun: string): string {
  const plural = noun.endsWith("s") ? `${noun}es` : `${noun}s`;
  return `${numberText(count)} ${Math.round(count) === 1 ? noun : plural}`;
}

/** "1.2k", for where there is little room. */
export function shortCountText(count: number): string {
  if (count < 1e4) return numberText(count);
  const power = Math.min(Math.floor(Math.log10(count) / 3), 4);
  return `${Number((count / 1000 ** power).toPrecision(3))}${"kMGT"[power - 1]}`;
}

/** Of a point. */
export function valueText(value: number): string {
  return `${Number.isSafeInteger(value) ? value : Number(value.toPrecision(6))}`;
}

export function sizeText(bytes: number): string {
  if (bytes < 1024) return `${Math.round(bytes)} B`;
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), 5);
  const value = bytes / 1024 ** power;
  const digits = Number.isInteger(value) || value >= 100 ? 0 : 1;
  return `${value.toFixed(digits)} ${"KMGTP"[power - 1]}iB`;
}

export function durationText(ns: number): string {
  if (ns === 0) return "0";
  if (ns < 999.5) return `${Math.round(ns)} ns`;
  const seconds = Math.round(ns / 1e9);
  if (seconds >= 3600) return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
  if (seconds >= 120) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  const power = ns < 999.5e3 ? 1 : ns < 999.5e6 ? 2 : 3;
  return `${Number((ns / 1000 ** power).toPrecision(3))} ${["µs", "ms", "s"][power - 1]}`;
}

/** In seconds, with enough digits to tell apart a thousandth of `range`. */
export function secondsText(ns: number, range: number): string {
  const digits = 12 - Math.floor(Math.log10(Math.max(range, 1)));
  return (ns / 1e9).toFixed(Math.max(0, Math.min(9, digits)));
}

export function instantText(ns: number, range: number): string {
  return `${secondsText(ns, range)} s`;
}

export function shareText(part: number, whole: number): string {
  if (whole <= 0) return "";
  const percent = (100 * part) / whole;
  return percent > 0 && percent < 0.1 ? "<0.1%" : `${percent.toFixed(percent < 10 ? 1 : 0)}%`;
}

/** "0, 2-511". */
export function rangesText(numbers: number[]): string {
  const ranges: Ranges = [];
  for (const number of [...numbers].sort((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last && number <= last[1] + 1) last[1] = number;
    else ranges.push([number, number]);
  }
  return ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(", ");
}

export type Ranges = [first: number, last: number][];

/** The inverse of rangesText. Undefined if the text is not such a list. */
export function parseRanges(text: string): Ranges | undefined {
  const ranges: Ranges = [];
  for (const word of text
    .replace(/\s*[-–]\s*/g, "-")
    .split(/[\s,]+/)
    .filter(Boolean)) {
    if (!/^\d+(-\d+)?$/.test(word)) return undefined;
    const [first, last = first] = word.split("-").map(Number) as [number, number?];
    if (last < first) return undefined;
    ranges.push([first, last]);
  }
  return ranges;
}

/** "2.5" in seconds, or "2s", "40 ms", "3m". NaN if the text is no such time. */
export function parseTime(text: string): number {
  const units = new Map(
    Object.entries({
      ns: 1,
      us: 1e3,
      µs: 1e3,
      ms: 1e6,
      "": 1e9,
      s: 1e9,
      m: 60e9,
      min: 60e9,
      h: 3600e9,
    }),
  );
  const [, number, unit] = /^\s*([\d.]+(?:e-?\d+)?)\s*(\D*?)\s*$/.exec(text.toLowerCase()) ?? [
    "",
    "",
    "?",
  ];
  return Number(number) * (units.get(unit) ?? NaN);
}

export function inRanges(number: number, ranges: Ranges): boolean {
  return ranges.some(([first, last]) => number >= first && number <= last);
}
