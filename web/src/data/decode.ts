// Unpacks what export/report/tables.cc and page.cc have packed.
import type { ColumnLayout, Description } from "./description";

type Numbers = Uint8Array | Uint16Array | Int32Array | Float64Array;

function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

function readColumn(bytes: Uint8Array, differences: boolean, into: Numbers): void {
  let at = 0;
  let value = 0;
  let zeros = false;
  for (let filled = 0; at < bytes.length;) {
    let number = bytes[at++];
    if (number >= 128) {
      number -= 128;
      for (let byte = 128, scale = 128; byte >= 128; scale *= 128) {
        byte = bytes[at++];
        number += (byte & 127) * scale;
      }
    }
    if (zeros) {
      if (differences) into.fill(value, filled, filled + number + 1);
      filled += number + 1;
      zeros = false;
    } else if (number === 0) {
      zeros = true;
    } else {
      const signed = number & 1 ? -(number + 1) / 2 : number / 2;
      value = differences ? value + signed : signed;
      into[filled++] = value;
    }
  }
}

class Columns {
  private readonly found = new Map<string, { layout: ColumnLayout; bytes: Uint8Array }>();

  constructor(layouts: ColumnLayout[], bytes: Uint8Array) {
    let at = 0;
    for (const layout of layouts) {
      this.found.set(layout.name, { layout, bytes: bytes.subarray(at, (at += layout.bytes)) });
    }
  }

  /** A table without rows has no columns. */
  read<T extends Numbers>(name: string, type: new (length: number) => T): T {
    const column = this.found.get(name);
    const numbers = new type(column?.layout.length ?? 0);
    if (column) readColumn(column.bytes, column.layout.differences, numbers);
    return numbers;
  }
}

function readSeries(columns: Columns) {
  const small = (name: string) => columns.read(`series.${name}`, Uint8Array);
  const id = (name: string) => columns.read(`series.${name}`, Int32Array);
  const large = (name: string) => columns.read(`series.${name}`, Float64Array);
  return {
    actor: id("actor"),
    thread: columns.read("series.thread", Uint16Array),
    kind: small("kind"),
    category: small("category"),
    flags: columns.read("series.flags", Uint16Array),
    name: id("name"),
    layer: id("layer"),
    call: id("call"),
    site: id("site"),
    function: id("function"),
    handler: id("handler"),
    peer: id("peer"),
    route: id("route"),
    farDevice: id("farDevice"),
    protocol: small("protocol"),
    sizeClass: small("sizeClass"),
    memory: small("memory"),
    gpu: id("gpu"),
    farMemory: small("farMemory"),
    farGpu: id("farGpu"),
    gpuRoute: small("gpuRoute"),
    count: large("count"),
    bytes: large("bytes"),
    time: large("time"),
    smallest: large("smallest"),
    largest: large("largest"),
    staged: large("staged"),
  };
}

function readRows(columns: Columns, description: Description) {
  const id = (name: string) => columns.read(`rows.${name}`, Int32Array);
  const large = (name: string) => columns.read(`rows.${name}`, Float64Array);
  const rows = {
    series: id("series"),
    flags: columns.read("rows.flags", Uint8Array),
    start: large("start"),
    span: large("span"),
    time: large("time"),
    count: large("count"),
    bytes: large("bytes"),
    number: large("number"),
    peer: id("peer"),
    tag: id("tag"),
    comm: id("comm"),
  };
  // The usual values are stored as 0.
  let row = 0;
  let firstSeries = 0;
  for (const process of description.processes) {
    for (const end = row + process.rows; row < end; row++) {
      rows.series[row] += firstSeries;
      rows.time[row] = rows.time[row] === 0 ? rows.span[row] : rows.time[row] - 1;
      rows.peer[row]--;
      rows.tag[row]--;
    }
    firstSeries += process.series;
  }
  return rows;
}

function readPairs(columns: Columns, table: string) {
  return {
    from: columns.read(`${table}.from`, Int32Array),
    to: columns.read(`${table}.to`, Int32Array),
  };
}

export async function decode(base64: string) {
  const stream = new Blob([fromBase64(base64)])
    .stream()
    .pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const lineEnd = bytes.indexOf(10);
  const description = JSON.parse(
    new TextDecoder().decode(bytes.subarray(0, lineEnd)),
  ) as Description;
  const columns = new Columns(description.columns, bytes.subarray(lineEnd + 1));
  return {
    description,
    series: readSeries(columns),
    rows: readRows(columns, description),
    /** From a send's row to that of its receive's end. */
    messages: readPairs(columns, "messages"),
    /** From a call's row to that of the call that it waited for. */
    waits: readPairs(columns, "waits"),
  };
}

export type Data = Awaited<ReturnType<typeof decode>>;
