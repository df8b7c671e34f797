// The whole run in one strip, with the part that the timeline shows. Dragging chooses another.
import type { Span } from "../data/job";
import type { Query } from "../data/query";
import { Category, Kind } from "../data/vocabulary";
import { html, pointIn, prepare } from "../ui/dom";
import { durationText } from "../ui/format";
import type { Palette } from "../ui/palette";
import { Density, shadeColours } from "./density";
import { Scene } from "./scene";

const height = 34;
const grip = 6; // In pixels: the marker may be as thin as one.

export class Overview {
  readonly element = html("canvas", {
    class: "overview",
    role: "img",
    "aria-label": "The whole run",
  });
  private readonly picture = html("canvas");
  private gutter = 0;
  private width = 1;

  constructor(
    private readonly whole: Span,
    shown: () => Span,
    choose: (span: Span) => void,
  ) {
    const timeAt = (event: MouseEvent) =>
      ((pointIn(this.element, event).x - this.gutter) / this.width) * whole.to;
    this.element.addEventListener("pointerdown", (down) => {
      const start = timeAt(down);
      const { from, to } = shown();
      const reach = (grip / this.width) * whole.to;
      const moves = start > from - reach && start < to + reach && to - from < whole.to / 2;
      let dragged = false;
      this.element.setPointerCapture(down.pointerId);
      this.element.onpointermove = (event) => {
        const now = timeAt(event);
        dragged ||= Math.abs(event.clientX - down.clientX) > 2;
        if (moves) choose({ from: from + now - start, to: to + now - start });
        else if (dragged) choose({ from: Math.min(start, now), to: Math.max(start, now) });
      };
      this.element.onlostpointercapture = () => {
        this.element.onpointermove = null;
        if (!dragged && !moves)
          choose({ from: start - (to - from) / 2, to: start + (to - from) / 2 });
      };
    });
  }

  /** The share of the ranks that is in each kind of call. What no record covers stays hatched. */
  measure(query: Query, palette: Palette, gutter: number, width: number): void {
    this.gutter = gutter;
    this.width = width;
    const context = prepare(this.picture, width, height);
    const scene = new Scene(context, query, palette, this.whole, width);
    const { job } = query;
    const { rows, series } = job;
    const x = (time: number) => scene.x(time);
    const weight = 1 / query.actors.length;
    const [alive, calls] = [new Density(width), new Density(width)];
    for (const { process, firstRow, endRow } of query.actors) {
      if (!process) continue;
      let from = process.start;
      for (const gap of process.gaps.filter((each) => each.thread === process.mainThread)) {
        if (gap.start > from) alive.add(Category.Computation, x(from), x(gap.start), weight);
        from = Math.max(from, gap.callsEnd);
      }
      alive.add(Category.Computation, x(from), x(process.end), weight);
      for (let row = firstRow; row < endRow; row++) {
        const s = rows.series[row];
        if (series.kind[s] !== Kind.Call || series.thread[s] !== process.mainThread) continue;
        calls.addRow(job, row, query.matches[s] === 1, x, weight);
      }
    }
    scene.fill(scene.hatch(palette.line), 0, width, 0, height);
    const colours = shadeColours(palette, query.omitsCalls);
    for (const density of [alive, calls]) density.drawStacked(context, colours, 0, height, 0);
  }

  paint(span: Span, palette: Palette): void {
    const { gutter, width } = this;
    const context = prepare(this.element, gutter + width, height + 6);
    context.font = `11px ${palette.font}`;
    context.fillStyle = palette.muted;
    context.fillText("whole run", 20, height / 2 - 4);
    context.fillText(durationText(this.whole.to), 20, height / 2 + 9);
    context.drawImage(this.picture, gutter, 2, width, height);
    const [left, right] = [span.from, span.to].map(
      (time) => gutter + Math.max(1, Math.min((time / this.whole.to) * width, width - 1)),
    );
    context.globalAlpha = 0.4;
    context.fillStyle = palette.surface;
    context.fillRect(gutter, 2, left - gutter, height);
    context.fillRect(right, 2, gutter + width - right, height);
    context.globalAlpha = 1;
    context.strokeStyle = palette.ink;
    context.lineWidth = 1.5;
    context.strokeRect(left, 1, Math.max(right - left, 1), height + 2);
  }
}
