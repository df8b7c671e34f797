// Draws a topology: one box for each node, with a band for each of its NUMA nodes.
import type { Job } from "../data/job";
import { svg } from "../ui/dom";
import { sizeText } from "../ui/format";
import { addTooltip } from "../ui/tooltip";
import { Column, type Part, type Topology, type Wire } from "./topology";

const width = 1160;
const partWidth = 190;
const partHeight = 40;
const pitch = 48;

interface Point {
  x: number;
  y: number;
}

function clipped(text: string, most: number): string {
  return text.length <= most ? text : `${text.slice(0, most - 1)}…`;
}

export function crossesNuma({ a, b }: Wire): boolean {
  return (
    a.host === b.host && a.column !== b.column && a.numa >= 0 && b.numa >= 0 && a.numa !== b.numa
  );
}

function partElement(job: Job, part: Part, { x, y }: Point): SVGElement {
  const detail = [...part.transports].join(", ") || part.detail;
  const bytes = part.bytes > 0 ? sizeText(part.bytes) : "";
  const element = svg(
    "g",
    {
      class: `part ${["gpu", "ranks", "device"][part.column]}${part.faulty ? " faulty" : ""}`,
      transform: `translate(${x} ${y})`,
    },
    svg("rect", { width: partWidth, height: partHeight, rx: 6 }),
    svg("text", { x: 10, y: detail ? 17 : 25, class: "name" }, clipped(part.name, bytes ? 16 : 24)),
    svg("text", { x: partWidth - 10, y: detail ? 17 : 25, "text-anchor": "end" }, bytes),
    svg("text", { x: 10, y: 32, class: "detail" }, clipped(detail, 29)),
  );
  addTooltip(element, () => ({
    title: `${part.name} on ${job.hostName(part.host)}`,
    lines: [
      ["", detail],
      ...part.facts,
      ["NUMA node", part.numa >= 0 ? `${part.numa}` : ""],
      ["Moved", bytes],
    ],
  }));
  return element;
}

/** Parts of one column are joined by an arc beside it. */
function wireElements(job: Job, wire: Wire, ends: Point[], heaviest: number): SVGElement[] {
  const [left, right] = ends
    .sort((a, b) => a.x - b.x)
    .map(({ x, y }) => ({ x, y: y + partHeight / 2 }));
  const onGpu = wire.a.column === Column.Gpus || wire.b.column === Column.Gpus;
  let [start, end] = [left.x + partWidth, right.x];
  let bend = (start + end) / 2;
  let middle = bend;
  if (left.x === right.x) {
    const distance = Math.abs(left.y - right.y);
    const reach = onGpu ? 10 + distance / 2 : 40 + 11 * Math.sqrt(distance);
    start = end = onGpu ? left.x : left.x + partWidth;
    bend = start + (onGpu ? -Math.min(reach, 90) : Math.min(reach, (width - start - 16) / 0.75));
    middle = start + 0.75 * (bend - start);
  }
  const path = svg("path", {
    d: `M${start} ${left.y} C${bend} ${left.y} ${bend} ${right.y} ${end} ${right.y}`,
    class: `wire ${crossesNuma(wire) ? "distant" : ""} ${wire.transports.size ? "" : "idle"}`,
    "stroke-width": 1.25 + 7 * Math.sqrt(wire.bytes / heaviest),
  });
  const amounts = [...wire.transports].map(([name, bytes]): [string, string] => [
    name,
    sizeText(bytes),
  ]);
  const nameOf = (part: Part) =>
    wire.a.host === wire.b.host ? part.name : `${job.hostName(part.host)} ${part.name}`;
  addTooltip(path, () => ({
    title: `${nameOf(wire.a)} ↔ ${nameOf(wire.b)}`,
    lines: [...amounts, ["", crossesNuma(wire) ? "between NUMA nodes" : ""]],
  }));
  const labelled = left.x === right.x ? !onGpu && job.about.hosts.length <= 4 : onGpu;
  const labels = (labelled ? amounts : []).map((amount, line) => {
    // Beside the rank, since lines from GPUs may cross halfway.
    const y = (onGpu ? right.y : (left.y + right.y) / 2) - 9 + 13 * line;
    return svg("text", { x: onGpu ? end - 72 : middle, y, class: "amount" }, amount.join(" "));
  });
  return [path, ...labels];
}

/** The arcs between a node's GPUs lie too close for a label each, so they share one. */
function gpuLinkLabels(wires: Wire[], places: Map<Part, Point>, host: number): SVGElement[] {
  const sums = new Map<string, number>();
  const heights: number[] = [];
  for (const { a, b, transports } of wires) {
    if (a.column !== Column.Gpus || b.column !== Column.Gpus || a.host !== host) continue;
    for (const [name, bytes] of transports) sums.set(name, (sums.get(name) ?? 0) + bytes);
    heights.push(...[a, b].flatMap((part) => places.get(part)?.y ?? []));
  }
  const y = (Math.min(...heights) + Math.max(...heights) + partHeight) / 2;
  return [...sums].map(([name, bytes], i) =>
    svg(
      "text",
      { y: y - 3 + 26 * i, class: "amount" },
      svg("tspan", { x: 70 }, `${name} `),
      svg("tspan", { x: 70, dy: 13 }, sizeText(bytes)),
    ),
  );
}

export function deviceGraph(job: Job, topology: Topology, hosts: number[]): SVGElement {
  const withGpus = topology.parts.some((part) => part.column === Column.Gpus);
  const columns = withGpus ? [170, 510, 810] : [0, 190, 560];
  const right = columns[Column.Devices] + partWidth + 24;
  const boxes: SVGElement[] = [];
  const places = new Map<Part, Point>();
  let y = 1;
  for (const host of hosts) {
    const top = y;
    const parts = topology.parts.filter((part) => part.host === host);
    const { numa } = job.about.hosts[host];
    const bands: SVGElement[] = [];
    y += 32;
    for (const id of new Set([...numa.map((node) => node.id), ...parts.map((part) => part.numa)])) {
      const inBand = columns.map((_, c) => parts.filter((p) => p.numa === id && p.column === c));
      const rows = Math.max(...inBand.map((column) => column.length));
      const head = withGpus ? 18 : 0;
      const height = rows === 0 ? 26 : rows * pitch + 8 + head;
      inBand.forEach((column, c) => {
        const first = y + 8 + head + ((rows - column.length) * pitch) / 2;
        column.forEach((part, i) => places.set(part, { x: columns[c], y: first + i * pitch }));
      });
      const cpus = numa.find((node) => node.id === id)?.cpus;
      const unplaced = numa.length > 0 ? "No single NUMA node" : "NUMA nodes unknown";
      bands.push(
        svg("rect", { x: 12, y, width: right - 24, height, rx: 6, class: "band" }),
        svg(
          "text",
          { x: 22, y: y + 17, class: "detail" },
          id < 0 ? unplaced : `NUMA ${id}`,
          cpus && ` · CPUs ${clipped(cpus, 13)}`,
        ),
      );
      y += height + 8;
    }
    boxes.push(
      svg("rect", { x: 1, y: top, width: right - 2, height: y - top + 2, rx: 10, class: "host" }),
      svg("text", { x: 14, y: top + 21, class: "name" }, job.hostName(host)),
      ...bands,
    );
    y += 14;
  }
  const wires = topology.wires.filter(({ a, b }) => places.has(a) && places.has(b));
  const heaviest = wires.reduce((most, wire) => Math.max(most, wire.bytes), 1);
  const lines = wires.map((wire) =>
    wireElements(
      job,
      wire,
      [wire.a, wire.b].flatMap((part) => places.get(part) ?? []),
      heaviest,
    ),
  );
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${Math.max(y - 10, 0)}`, role: "img", "aria-label": "Device graph" },
    ...boxes,
    ...lines.map(([path]) => path),
    ...[...places].map(([part, point]) => partElement(job, part, point)),
    ...lines.flatMap(([, ...labels]) => labels),
    ...hosts.flatMap((host) => gpuLinkLabels(wires, places, host)),
  );
}
