// The numbers of export/report/series.h, which explains them, and of the model.

export const Kind = {
  Region: 0,
  Call: 1,
  Part: 2,
  Ucp: 3,
  Uct: 4,
  Other: 5,
  Point: 6,
  Record: 7,
} as const;

export const Category = {
  Computation: 0,
  PointToPoint: 1,
  Collective: 2,
  Io: 3,
  Waiting: 4,
  Other: 5,
  StartOrEnd: 6,
  Stuck: 7,
} as const;

export const categoryNames = [
  "Computation",
  "Point-to-point",
  "Collectives",
  "I/O",
  "Waiting",
  "Other MPI",
  "Start-up and end",
  "Not returned",
];

export const SeriesFlag = {
  Lifetime: 1 << 0,
  Sends: 1 << 1,
  Transmits: 1 << 2,
  Fetches: 1 << 3,
  Completion: 1 << 4,
  CauseUnknown: 1 << 5,
  FarKnown: 1 << 6,
  Polls: 1 << 7,
  PlaceUnknown: 1 << 8,
} as const;

export const RowFlag = {
  Summary: 1 << 0,
  Unfinished: 1 << 1,
  Failed: 1 << 2,
  Untimed: 1 << 3,
  Unsized: 1 << 4,
  Receives: 1 << 5,
} as const;

export const Memory = { Host: 0, Device: 1, Managed: 2, Pinned: 3 } as const;
/** Pinned memory names a GPU too, but lies in the host. */
export const isOnGpu = (memory: number) => memory === Memory.Device || memory === Memory.Managed;
export const memoryNames = ["host", "device", "managed", "pinned host"];

export const Protocol = { Unknown: 0, Eager: 1, Rendezvous: 2 } as const;
export const protocolNames = ["unknown", "eager", "rendezvous"];

export const gpuRouteNames = ["", "direct", "staged through the host", "partly staged"];

export const wrapped = 0;
export const gapCauses = [
  "overwritten in the ring",
  "lost before the daemon could read them",
  "beyond the trace's size limit",
  "damaged",
];

export const unknownSize = 65;
export const nobody = -1;

export const Peer = { None: -1, Any: -2, Null: -3 } as const;
export const Tag = { None: -1, Any: -2 } as const;
