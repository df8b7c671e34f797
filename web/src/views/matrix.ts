// The communication matrix, on a canvas.
import { html, pointIn, prepare } from "../ui/dom";
import { numberText, shortCountText, sizeText } from "../ui/format";
import { inkOn, shadesOf, type Palette } from "../ui/palette";
import { addTooltip } from "../ui/tooltip";
import { transportsOf, type Measure, type Traffic } from "./traffic";

const largestSide = 520;
const legendWidth = 86;
const shades = 64;

/** Linear from zero, unless the values span several orders of magnitude. */
function scaleOf(traffic: Traffic, measure: Measure) {
  let least = Infinity;
  let most = 1;
  for (const value of traffic[measure]) {
    if (value > 0) least = Math.min(least, value);
    most = Math.max(most, value);
  }
  const logarithmic = most > 100 * least;
  const share = (value: number) =>
    logarithmic ? Math.log(Math.max(value / least, 1)) / Math.log(most / least) : value / most;
  return { least: logarithmic ? least : 0, most, logarithmic, share };
}

export class Matrix {
  private readonly canvas = html("canvas", { role: "img", "aria-label": "Communication matrix" });
  readonly element = html("div", {}, html("h3", {}, "Matrix"), this.canvas);

  constructor(private readonly choose: (actors: number[]) => void) {}

  draw(traffic: Traffic, measure: Measure, unit: string, palette: Palette): void {
    const { ends } = traffic;
    const longest = Math.min(Math.max(...ends.map((end) => end.short.length)), 18);
    const left = 30 + 7 * longest;
    const room = Math.min(this.element.clientWidth - left - legendWidth, largestSide);
    const side = Math.max(Math.min(room, 96 * ends.length), 96);
    const cell = side / ends.length;
    const slanted = longest > 4 && 7 * longest > cell;
    const top = slanted ? 30 + 5 * longest : 40;
    const context = prepare(this.canvas, left + side + legendWidth, top + side + 8);
    context.font = `12px ${palette.font}`;
    context.translate(left, top);
    this.drawCells(context, traffic, measure, side, palette);

    context.fillStyle = palette.muted;
    const every = 2 ** Math.max(0, Math.ceil(Math.log2((slanted ? 16 : 8 + 7 * longest) / cell)));
    for (let i = 0; i < ends.length; i += every) {
      context.textAlign = "right";
      context.fillText(ends[i].short, -6, (i + 0.5) * cell, left - 24);
      context.save();
      context.translate((i + 0.5) * cell, -10);
      if (slanted) context.rotate(-Math.PI / 4);
      context.textAlign = slanted ? "left" : "center";
      context.fillText(ends[i].short, 0, 0, 7 * longest + 8);
      context.restore();
    }
    context.textAlign = "center";
    context.fillText("to", side / 2, 8 - top);
    context.rotate(-Math.PI / 2);
    context.fillText("from", -side / 2, 8 - left);

    const endsAt = (event: MouseEvent) => {
      const { x, y } = pointIn(this.canvas, event);
      const found = [y - top, x - left].map((at) => Math.floor(at / cell));
      return found.every((end) => end >= 0 && end < ends.length) ? found : undefined;
    };
    addTooltip(this.canvas, (event) => {
      const [from, to] = endsAt(event) ?? [-1, -1];
      if (from < 0) return undefined;
      const bytes = traffic.bytes[from * ends.length + to];
      return {
        title: `${ends[from].name} → ${ends[to].name}`,
        lines: [
          [unit, numberText(traffic.count[from * ends.length + to])],
          ["Bytes", `${numberText(bytes)} (${sizeText(bytes)})`],
          ...transportsOf(traffic, from, to),
        ],
      };
    });
    this.canvas.onclick = (event) => {
      const actors = endsAt(event)?.flatMap((end) => ends[end].actors);
      if (actors) this.choose(actors);
    };
  }

  private drawCells(
    context: CanvasRenderingContext2D,
    traffic: Traffic,
    measure: Measure,
    side: number,
    palette: Palette,
  ): void {
    const { length } = traffic.ends;
    const cell = side / length;
    const colours = shadesOf(palette, shades);
    const scale = scaleOf(traffic, measure);
    const text = measure === "bytes" ? sizeText : shortCountText;
    const colourOf = (value: number) => colours[Math.round(scale.share(value) * (shades - 1))];
    context.fillStyle = palette.wash;
    context.fillRect(0, 0, side, side);
    context.textAlign = "center";
    // Where cells share a pixel, the last one drawn is seen. Whole pixels keep thin lines sharp.
    const edge = (index: number) => Math.floor(index * cell);
    const gap = cell >= 12 ? 1 : 0;
    traffic[measure].forEach((value, index) => {
      if (traffic.count[index] === 0) return;
      const [row, column] = [Math.floor(index / length), index % length];
      const extent = (at: number) => Math.max(edge(at + 1) - edge(at) - gap, 1);
      context.fillStyle = colourOf(value);
      context.fillRect(edge(column), edge(row), extent(column), extent(row));
      if (cell < 50) return;
      context.fillStyle = inkOn(colourOf(value));
      context.fillText(text(value), (column + 0.5) * cell, (row + 0.5) * cell, cell - 4);
    });

    const height = Math.min(side, 192);
    colours.forEach((colour, shade) => {
      context.fillStyle = colour;
      context.fillRect(side + 12, height * (1 - (shade + 1) / shades), 10, height / shades + 1);
    });
    context.fillStyle = palette.muted;
    context.textAlign = "left";
    context.fillText(text(scale.most), side + 27, 6);
    context.fillText(text(scale.least), side + 27, height - 5);
    if (scale.logarithmic) context.fillText("log scale", side + 27, height / 2);
  }
}
