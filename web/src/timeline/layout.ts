// Where each lane lies.
import type { Actor } from "../data/job";
import { leadingThread, type Track, type Tracks } from "./tracks";

export interface Lane {
  actor: Actor;
  track: Track;
  /** Whether it is the first of its process, which bears its name. */
  leads: boolean;
  open: boolean;
  label: string;
  top: number;
  height: number;
}

export interface Wishes {
  /** The height that all lanes should fit into if they can; without it they are all tall. */
  fit?: number;
  /** 0 for MPI alone, 1 with UCP, 2 with UCT too. */
  depthOf: (actor: Actor) => number;
  /** These stay tall among thin ones. */
  culprits: Set<number>;
}

/** Below this, a lane has no room for text or for what lies below the calls. */
export const tall = 14;
export const regionHeight = 16;
const mostTallCulprits = 4;

function labelOf(actor: Actor, track: Track): string {
  if (track.thread === 0 && track.kind === "marks") return "trace objects";
  const thread = actor.process?.threads.find((each) => each.slot === track.thread);
  const own = thread && track.thread !== leadingThread(actor);
  const names = { calls: "MPI", regions: "regions", marks: "points", ucp: "UCP", uct: "UCT" };
  const name = track.kind === "other" ? track.layer : names[track.kind];
  return own ? `${name} · tid ${thread.tid}` : name;
}

export class Layout {
  readonly lanes: Lane[] = [];
  readonly height: number;
  private readonly ofActor = new Map<number, Lane[]>();

  constructor(actors: Actor[], tracks: Tracks, wishes: Wishes) {
    const standsOut = (actor: Actor) =>
      wishes.depthOf(actor) > 0 ||
      (wishes.culprits.size <= mostTallCulprits && wishes.culprits.has(actor.id));
    const room = (wishes.fit ?? Infinity) - 28 * Math.min(wishes.culprits.size, mostTallCulprits);
    const share = Math.max(1, Math.floor(room / actors.length));
    const largest = actors.length <= 6 ? 44 : actors.length <= 12 ? 34 : 26;
    let top = 0;
    for (const actor of actors) {
      const height = Math.min(standsOut(actor) ? Math.max(share, 28) : share, largest);
      const depth = wishes.depthOf(actor);
      const all = tracks.of(actor, depth > 0).filter((track) => depth > 1 || track.kind !== "uct");
      const busiest = all.find(
        ({ kind, thread }) => kind === "calls" && thread === actor.process?.mainThread,
      );
      const lanes = (height < tall ? [busiest ?? all[0]] : all).map((track, index) => {
        const regions = regionHeight * track.levels + 3;
        const heights = { calls: height, regions, marks: 20, ucp: 26, uct: 26, other: 26 };
        const label = index === 0 ? actor.name : labelOf(actor, track);
        const lane = { actor, track, label, top, height: heights[track.kind] };
        top += lane.height;
        return { ...lane, leads: index === 0, open: depth > 0 };
      });
      this.lanes.push(...lanes);
      this.ofActor.set(actor.id, lanes);
    }
    this.height = top;
  }

  /** The lane of a thread's calls, or else its process's first. */
  laneOf(actor: number, thread = -1): Lane | undefined {
    const lanes = this.ofActor.get(actor);
    if (!lanes || lanes.length === 1) return lanes?.[0];
    return lanes.find(({ track }) => track.kind === "calls" && track.thread === thread) ?? lanes[0];
  }

  laneAt(y: number): Lane | undefined {
    return this.lanes.find((lane) => y >= lane.top && y < lane.top + lane.height);
  }
}
