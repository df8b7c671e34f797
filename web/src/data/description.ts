// What export/report/description.cc writes. Times are nanoseconds since the job's start.

export interface Evidence {
  actor: number;
  call: string;
  detail: string;
  site: string;
  note: string;
  callers: string[];
  callees: string[];
}

/** Lines that the first of the actors printed. The others printed much the same. */
export interface Quote {
  actors: number[];
  lines: string[];
}

export interface Culprit {
  actor: number;
  /** Innermost first. */
  stack: { function: string; site: string; own: boolean }[];
  /** Why there is none. */
  noStack: string;
  calls: { name: string; arguments: string; site: string }[];
}

export interface Finding {
  kind: string;
  title: string;
  summary: string;
  advice: string;
  culprits: number[];
  notes: string[];
  evidence: Evidence[];
  output: Quote[];
  /** Of a slowdown. */
  moment: number | null;
}

export interface Gap {
  cause: number;
  /** 0 for a ring of annotations. */
  thread: number;
  records: number;
  start: number;
  end: number;
  /** MPI calls are missing only up to here. */
  callsEnd: number;
}

/** One thread's lifetime totals. What is not finite is null. */
export interface LabelTotal {
  name: string;
  region: boolean;
  count: number;
  /** Regions that have begun and not ended. */
  open: number;
  mean: number | null;
  squares: number | null;
  least: number | null;
  most: number | null;
}

export interface Process {
  /** -1 if it has none. */
  rank: number;
  pid: number;
  host: number;
  cpus: string;
  start: number;
  end: number;
  ending: string;
  failed: boolean;
  /** How many series and rows it has. They follow those of the process before it. */
  series: number;
  rows: number;
  events: number;
  summarised: number;
  mergedPeers: boolean;
  gpus: number[];
  threads: { slot: number; tid: number; helper: boolean }[];
  /** The unfinished requests of a wait that has not returned. */
  awaited: { thread: number; peer: number; text: string }[];
  /** In equal steps of the job's length, null where it is unknown. Empty in an older record. */
  pace: ([callsPerSecond: number, percentOutsideMpi: number] | null)[];
  gaps: Gap[];
  labels: LabelTotal[];
  mainThread: number;
  runStart: number;
  run: number;
}

export interface Host {
  name: string;
  numa: { id: number; cpus: string }[];
  adapters: { name: string; pci: string; numa: number }[];
}

export interface Gpu {
  uuid: string;
  pci: string;
  name: string;
  host: number;
  /** These are -1 if unknown. */
  index: number;
  numa: number;
  /** The errors that it reported during the job. */
  xids: number[];
  lost: boolean;
}

export interface ColumnLayout {
  name: string;
  length: number;
  bytes: number;
  differences: boolean;
}

export interface Description {
  id: string;
  program: string;
  ending: string;
  started: string;
  length: number;
  /** What --since and --until have left of it. */
  detail: { from: number; to: number };
  clockError: number;
  mpi: string;
  ucx: string;
  version: string;
  /** The verdict first. */
  findings: Finding[];
  culprit: Culprit | null;
  notes: string[];
  processes: Process[];
  missingRanks: number[];
  hosts: Host[];
  /** Element 0 of these four stands for "none". */
  gpus: Gpu[];
  strings: string[];
  paths: [transport: number, device: number, operation: number][];
  routes: number[][];
  columns: ColumnLayout[];
}
