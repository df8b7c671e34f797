// What surrounds the lanes: the axis of time, and the names beside them.
import { instantText } from "../ui/format";
import { tall, type Lane } from "./layout";
import type { Scene } from "./scene";

export const axisHeight = 22;

export function ticksOf(scene: Scene): { step: number; times: number[] } {
  const least = Math.max(110 / scene.scale, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const times: number[] = [];
  for (let i = Math.max(Math.ceil(scene.span.from / step), 0); i * step <= scene.span.to; i++) {
    times.push(i * step);
  }
  return { step, times };
}

export function paintAxis(scene: Scene): void {
  const { palette } = scene;
  const { step, times } = ticksOf(scene);
  scene.fill(palette.line, 0, scene.width, axisHeight - 1, 1);
  for (const time of times) {
    const x = Math.floor(scene.x(time));
    scene.fill(palette.muted, x, x + 1, axisHeight - 14, 14);
    scene.label([instantText(time, 1000 * step)], x, scene.width, axisHeight - 9, palette.muted);
  }
}

/** Thin lanes are named only now and then. */
export function paintNames(scene: Scene, lanes: Lane[], gutter: number, culprits: Set<number>) {
  const { context, palette, job } = scene;
  const base = context.font;
  let named = -Infinity;
  let host: number | undefined;
  lanes.forEach((lane, index) => {
    const { actor } = lane;
    const y = lane.top + lane.height / 2;
    const blamed = lane.leads && culprits.has(actor.id);
    if (blamed) scene.fill(palette.alarm, -gutter, 3 - gutter, lane.top, Math.max(lane.height, 2));
    if (lane.leads && actor.process && actor.process.host !== host) {
      // Beside thin lanes it would strike their names through.
      const from = lane.height < tall ? -16 : -gutter;
      if (host !== undefined) scene.fill(palette.muted, from, 0, lane.top, 0.5);
      host = actor.process.host;
    }
    if (lane.height < tall) {
      const every = 2 ** Math.ceil(Math.log2(28 / lane.height));
      const crowded = lanes
        .slice(index, index + Math.ceil(8 / lane.height))
        .some((next) => next.height >= tall);
      const due = lane.height >= 11 || actor.rank % every === 0 || y - named > 64;
      if (!due || crowded || y - named < 11) return;
    }
    named = y;
    context.fillStyle = blamed ? palette.alarm : lane.leads ? palette.ink : palette.muted;
    if (lane.leads && lane.height >= tall && actor.process) {
      context.fillText(lane.open ? "▾" : "▸", 8 - gutter, y);
    }
    context.font = `${blamed ? "bold " : ""}${lane.leads && lane.height >= tall ? 12.5 : 11}px ${palette.font}`;
    const withHost = lane.leads && lane.height >= 28 && job.about.hosts.length > 1 && actor.process;
    const left = (lane.leads ? 20 : 28) - gutter;
    context.fillText(lane.label, left, Math.max(withHost ? y - 5 : y, 6), -left - 4);
    context.font = base;
    if (!withHost) return;
    context.fillStyle = palette.muted;
    context.fillText(job.hostName(withHost.host).split(".")[0], left, y + 8, -left - 4);
  });
}
