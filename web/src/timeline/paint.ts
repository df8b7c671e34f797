// One frame of the lanes.
import { categoryNames, RowFlag } from "../data/vocabulary";
import { html, type Child } from "../ui/dom";
import { countText, durationText } from "../ui/format";
import { categoryColour } from "../ui/palette";
import { legendEntry } from "../ui/section";
import { paintNames, ticksOf } from "./frame";
import { regionHeight, type Lane, type Layout } from "./layout";
import { CallPainter } from "./paint_calls";
import { DetailPainter, type Numbers } from "./paint_details";
import { LinkPainter, type Meeting } from "./paint_links";
import { barOf, type Scene } from "./scene";

/** A single event that the user has selected. */
export interface Chosen {
  lane: Lane;
  index: number;
}

export interface Frame {
  layout: Layout;
  numbers: Numbers;
  meetings: Meeting[];
  culprits: Set<number>;
  chosen?: Chosen;
  gutter: number;
  /** The part of the layout that is in view. */
  top: number;
  height: number;
}

const mostNamed = 12;

function outline(scene: Scene, { lane, index }: Chosen): void {
  const { track } = lane;
  const level = { top: lane.top + track.level[index] * regionHeight, height: regionHeight };
  const whole =
    track.kind === "calls" ? barOf(lane) : { top: lane.top + 2, height: lane.height - 4 };
  const { top, height } = track.kind === "regions" ? level : whole;
  const left = scene.edge(scene.job.rows.start[track.rows[index]]);
  scene.context.strokeStyle = scene.palette.ink;
  scene.context.lineWidth = 2;
  scene.context.strokeRect(left - 2, top - 1, scene.edge(track.ends[index]) - left + 5, height + 2);
}

function legendOf(calls: CallPainter, details: DetailPainter, links: LinkPainter): Child[] {
  const points = [...details.points].sort(([a], [b]) => a - b).slice(0, mostNamed);
  const steps = `summed in steps of up to ${durationText(calls.longestSummary)}`;
  return [
    ...[...calls.categories].sort().map((c) => legendEntry(categoryNames[c], categoryColour(c))),
    calls.sawWait && legendEntry("waiting for a rank that came later", "var(--muted)", "hatched"),
    details.sawGap && legendEntry("gap in the record", "var(--line)", "hatched"),
    links.sawLate && legendEntry("late arrival", "var(--alarm)", "late"),
    links.arrows > 0 && legendEntry("message", "var(--ink)", "line"),
    links.sawStuck && legendEntry("the rank that a stuck call names", "var(--ink)", "dotted"),
    calls.longestSummary > 0 && legendEntry(steps, "var(--muted)", "dotted"),
    ...[...details.colours].slice(0, mostNamed).map(([name, colour]) => legendEntry(name, colour)),
    ...points.map(([number, name]) => html("span", {}, html("kbd", {}, `${number}`), name)),
    links.hidden > 0 &&
      html(
        "span",
        { class: "partial" },
        `Zoom in for the arrows of ${countText(links.hidden, "message")}.`,
      ),
  ];
}

/** What would puzzle in lanes that show no single events. */
function remarksOn({ job, span }: Scene, lanes: Lane[]): Child[] {
  const isBlank = ({ actor: { process }, track }: Lane) => {
    const [first, end] = track.within(span);
    if (track.kind !== "calls") return first >= end;
    return !process || process.end < span.from || process.start > span.to;
  };
  const isSummed = ({ track }: Lane) =>
    (track.kind === "ucp" || track.kind === "uct") &&
    track.rows.slice(...track.within(span)).some((row) => job.rows.flags[row] & RowFlag.Summary);
  return [
    lanes.some(isSummed) && "Some of UCX's operations are held only as sums over steps of time.",
    lanes.some(isBlank) &&
      "A blank lane has no record of this time: its rank was not running, left no dump, or did nothing on that layer.",
  ].map((text) => text && html("span", { class: "partial" }, text));
}

/** Returns the legend of what it drew, and whether some of that was summaries. */
export function paintLanes(scene: Scene, frame: Frame) {
  const { context, palette, query } = scene;
  const { layout, top, height, chosen } = frame;
  const lanes = layout.lanes.filter(
    (lane) => lane.top + lane.height > top && lane.top < top + height,
  );
  paintNames(scene, lanes, frame.gutter, frame.culprits);
  context.beginPath();
  context.rect(0, top, scene.width, height);
  context.clip();
  for (const time of ticksOf(scene).times) {
    const x = Math.floor(scene.x(time));
    scene.fill(palette.line, x, x + 1, top, height);
  }

  const calls = new CallPainter(scene);
  const details = new DetailPainter(scene, frame.numbers);
  for (const lane of lanes) (lane.track.kind === "calls" ? calls : details).paint(lane);
  const links = new LinkPainter(scene, layout);
  links.paintMessages(
    chosen?.lane.track.kind === "calls" ? chosen.lane.track.rows[chosen.index] : -1,
  );
  links.paintMeetings(frame.meetings);
  links.paintStuck();
  if (chosen) outline(scene, chosen);

  if (query.filters.time) {
    context.globalAlpha = 0.75;
    scene.fill(palette.surface, -2, scene.edge(query.window.from), top, height);
    scene.fill(palette.surface, scene.edge(query.window.to), scene.width + 2, top, height);
    context.globalAlpha = 1;
  }
  return {
    legend: [...legendOf(calls, details, links), ...remarksOn(scene, lanes)],
    summarised: calls.longestSummary > 0,
    arrows: links.arrows,
  };
}
