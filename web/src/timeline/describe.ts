// Rows in words.
import type { Job } from "../data/job";
import { Category, Kind, nobody, Peer, protocolNames } from "../data/vocabulary";
import { Memory, RowFlag, SeriesFlag, Tag } from "../data/vocabulary";
import {
  countText,
  durationText,
  instantText,
  numberText,
  shareText,
  sizeText,
} from "../ui/format";
import type { Facts } from "../ui/tooltip";

function peerText(peer: number): string {
  if (peer >= 0) return `rank ${peer}`;
  if (peer === Peer.None) return "";
  return peer === Peer.Any ? "any rank" : peer === Peer.Null ? "MPI_PROC_NULL" : "an unknown rank";
}

function sizeOf(job: Job, row: number): string {
  return job.rows.flags[row] & RowFlag.Unsized ? "" : sizeText(job.rows.bytes[row]);
}

/** "4 MiB to rank 1" */
function messagePhrase(job: Job, row: number): string {
  const { rows, series } = job;
  const s = rows.series[row];
  const name = job.text(series.name[s]);
  if (rows.peer[row] === Peer.None || rows.number[row] > 0) return "";
  const inward = /sendrecv/i.test(name)
    ? series.kind[s] === Kind.Part
    : rows.flags[row] & RowFlag.Receives || /recv(_init)?(_c)?$|probe|_R?get/i.test(name);
  const direction = series.flags[s] & SeriesFlag.Sends || !inward ? "to" : "from";
  return `${sizeOf(job, row)} ${direction} ${peerText(rows.peer[row])}`.trim();
}

/** "MPI_Send 4 MiB to rank 1" */
export function callPhrase(job: Job, row: number): string {
  const name = job.text(job.series.name[job.rows.series[row]]);
  return `${name} ${messagePhrase(job, row)}`.trim();
}

/** The other end of a send's or a receive's message, where that is proven. */
function farPlace(job: Job, row: number): string {
  const { messages, rows, series } = job;
  const own = rows.series[row];
  const [sent, received] = [messages.from.indexOf(row), messages.to.indexOf(row)];
  if (sent < 0 && received < 0) {
    const known = series.flags[own] & SeriesFlag.FarKnown && series.farGpu[own] > 0;
    return known ? job.placeText(series.farMemory[own], series.farGpu[own]) : "";
  }
  const far = rows.series[sent >= 0 ? messages.to[sent] : messages.from[received]];
  const onHost = series.memory[own] === Memory.Host && series.memory[far] === Memory.Host;
  return onHost ? "" : job.placeText(series.memory[far], series.gpu[far]);
}

function callLines(job: Job, row: number): Facts["lines"] {
  const { rows, series } = job;
  const s = rows.series[row];
  const awaited = job.awaited[row];
  const message = messagePhrase(job, row);
  const isWait =
    series.category[s] === Category.Waiting || /^MPI_Wait/.test(job.text(series.name[s]));
  const tagOf = (each: number) => {
    const tag = rows.tag[each];
    return tag === Tag.None ? "" : tag === Tag.Any ? "any" : `${tag}`;
  };
  const receive = job.receiveOf(row);
  const withTag = (each: number) =>
    [messagePhrase(job, each), tagOf(each)].filter(Boolean).join(", tag ");
  const where = [series.site[s], series.function[s]].map((id) => job.text(id));
  const waited = durationText(rows.start[awaited] - rows.start[row]);
  return [
    ["Site", where.filter(Boolean).join(" in ")],
    ["Waited", awaited < 0 ? "" : `${waited} for ${job.actorOf(awaited).name}`],
    ["Polls", series.flags[s] & SeriesFlag.Polls ? `${numberText(rows.count[row])} in vain` : ""],
    ["Message", message],
    ["Size", !message && rows.bytes[row] > 0 ? sizeOf(job, row) : ""],
    ["Root", message ? "" : peerText(rows.peer[row])],
    ["Tag", tagOf(row)],
    ["Receives", receive === undefined ? "" : withTag(receive)],
    [
      "Waits for",
      job
        .requestsOf(row)
        .map(({ text }) => text)
        .join("; "),
    ],
    [isWait ? "Requests" : "Collective", rows.number[row] > 0 ? numberText(rows.number[row]) : ""],
    ["On", job.text(rows.comm[row])],
    [
      "Moved by",
      [...new Set(job.routeOf(s).map((p) => `${p.operation} over ${p.transport}`))].join(", "),
    ],
  ];
}

function operationLines(job: Job, row: number): Facts["lines"] {
  const { rows, series } = job;
  const s = rows.series[row];
  const { transport, device } = job.pathOf(s);
  const transmits = series.flags[s] & SeriesFlag.Transmits;
  const peer =
    series.peer[s] === nobody ? peerText(rows.peer[row]) : job.actors[series.peer[s]].name;
  return [
    ["Size", sizeOf(job, row)],
    [series.flags[s] & SeriesFlag.Fetches ? "From" : "To", peer],
    ["Protocol", transmits ? protocolNames[series.protocol[s]] : ""],
    [transmits ? "Data over" : "Over", transport && `${transport} (${device})`],
    ["Handler", job.text(series.handler[s])],
    [series.flags[s] & SeriesFlag.CauseUnknown ? "During" : "For", job.text(series.call[s])],
  ];
}

function otherLayerLines(job: Job, row: number): Facts["lines"] {
  const { rows, series } = job;
  const s = rows.series[row];
  return [
    ["Layer", job.text(series.layer[s])],
    ["Site", job.text(series.site[s])],
    ["Size", rows.bytes[row] > 0 ? sizeOf(job, row) : ""],
    ["Peer", peerText(rows.peer[row])],
    ["For", series.call[s] === series.name[s] ? "" : job.text(series.call[s])],
  ];
}

/** `end` is that of its bar. */
export function rowFacts(job: Job, row: number, end: number): Facts {
  const { rows, series } = job;
  const s = rows.series[row];
  const kind = series.kind[s];
  const length = end - rows.start[row];
  const flags = rows.flags[row];
  const took =
    flags & RowFlag.Untimed ? "too short to be timed" : length > 0 ? durationText(length) : "";
  const lines: Facts["lines"] = [
    ["At", instantText(rows.start[row], Math.min(length, 1e6))],
    [kind === Kind.Ucp || kind === Kind.Uct ? "In flight" : "Took", took],
    [
      "Outcome",
      flags & RowFlag.Unfinished ? "it had not ended" : flags & RowFlag.Failed ? "failed" : "",
    ],
  ];
  if (kind === Kind.Call) lines.push(...callLines(job, row));
  else if (kind === Kind.Ucp || kind === Kind.Uct) lines.push(...operationLines(job, row));
  else if (kind === Kind.Other) lines.push(...otherLayerLines(job, row));
  else if (kind !== Kind.Region) lines.push(["Value", job.text(rows.number[row]) || "not kept"]);
  if (series.memory[s] !== Memory.Host) {
    lines.push(["Buffer", job.placeText(series.memory[s], series.gpu[s])]);
  }
  if (job.about.gpus.length > 1) lines.push(["Other end", farPlace(job, row)]);
  return { title: `${job.text(series.name[s])} on ${job.actorOf(row).name}`, lines };
}

/** Of summaries that share a step of time. */
export function summaryFacts(job: Job, summaries: number[]): Facts {
  const { rows, series } = job;
  const [first] = summaries;
  const sums = new Map<string, { count: number; time: number }>();
  for (const row of summaries) {
    const name = job.text(series.name[rows.series[row]]);
    const { count, time } = sums.get(name) ?? { count: 0, time: 0 };
    sums.set(name, { count: count + rows.count[row], time: time + rows.time[row] });
  }
  const span = rows.span[first];
  const lines = [...sums]
    .sort(([, a], [, b]) => b.time - a.time || b.count - a.count)
    .slice(0, 8)
    .map(([name, { count, time }]): [string, string] => [
      name,
      countText(count, "time") + (time > 0 ? `, ${shareText(time, span)} of the time` : ""),
    ]);
  const when = `${durationText(span)} from ${instantText(rows.start[first], span)}`;
  return { title: `Summary of ${when}, on ${job.actorOf(first).name}`, lines };
}
