// The colours of style.css, for what is drawn on a canvas.

export type Rgb = [number, number, number];

const categoryVariables = [
  "computation",
  "point-to-point",
  "collective",
  "io",
  "waiting",
  "other",
  "start-or-end",
  "stuck",
];

export function categoryColour(category: number): string {
  return `var(--${categoryVariables[category]})`;
}

export function toRgb(hex: string): Rgb {
  const digits = hex.length === 4 ? hex.replace(/\w/g, "$&$&") : hex;
  const value = parseInt(digits.slice(1), 16);
  return [value >> 16, (value >> 8) & 255, value & 255];
}

export function mixRgb(a: Rgb, b: Rgb, shareOfB: number): Rgb {
  return a.map((part, i) => Math.round(part + (b[i] - part) * shareOfB)) as Rgb;
}

export function toHex([red, green, blue]: Rgb): string {
  return `#${((1 << 24) | (red << 16) | (green << 8) | blue).toString(16).slice(1)}`;
}

export function mix(a: string, b: string, shareOfB: number): string {
  return toHex(mixRgb(toRgb(a), toRgb(b), shareOfB));
}

/** A colour for text on this one. */
export function inkOn(hex: string): string {
  const [red, green, blue] = toRgb(hex);
  return 0.299 * red + 0.587 * green + 0.114 * blue > 140 ? "#14181f" : "#ffffff";
}

export function readPalette() {
  const style = getComputedStyle(document.documentElement);
  const read = (name: string) => style.getPropertyValue(`--${name}`).trim();
  return {
    font: read("font"),
    surface: read("surface"),
    ink: read("ink"),
    muted: read("muted"),
    line: read("line"),
    wash: read("wash"),
    accent: read("accent"),
    alarm: read("alarm"),
    categories: categoryVariables.map(read),
    protocols: ["other", "point-to-point", "collective"].map(read),
    ramp: read("ramp").split(/\s+/),
    /** For things that have no colour of their own, such as transports and labels. */
    various: read("various").split(/\s+/),
  };
}

export type Palette = ReturnType<typeof readPalette>;

/** So many colours along the ramp. */
export function shadesOf(palette: Palette, shades: number): string[] {
  const stops = palette.ramp.map(toRgb);
  return Array.from({ length: shades }, (_, shade) => {
    const at = (shade / (shades - 1)) * (stops.length - 1);
    const stop = Math.min(Math.floor(at), stops.length - 2);
    return toHex(mixRgb(stops[stop], stops[stop + 1], at - stop));
  });
}
