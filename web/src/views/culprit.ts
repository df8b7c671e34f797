// What the ranks printed last, and the stack and last calls of the one that the verdict blames.
import type { Culprit, Quote } from "../data/description";
import type { Job } from "../data/job";
import { html } from "../ui/dom";

function part(name: string, title: string, content: HTMLElement): HTMLElement {
  return html("div", { "data-part": name }, html("h3", {}, title), content);
}

function quoteElement(job: Job, { actors, lines }: Quote): HTMLElement {
  const others =
    actors.length > 1 ? `, and much the same of ${job.groupName(actors.slice(1))}` : "";
  const title = `Last output of ${job.groupName(actors.slice(0, 1))}${others}`;
  return part("output", title, html("pre", { class: "code" }, lines.join("\n")));
}

function listOf(rows: { cells: string[]; muted: boolean }[]): HTMLElement {
  const lines = rows.map(({ cells, muted }) =>
    html(
      "tr",
      { class: muted ? "code muted" : "code" },
      ...cells.map((cell) => html("td", {}, cell)),
    ),
  );
  return html("table", {}, html("tbody", {}, ...lines));
}

function culpritParts(job: Job, { actor, stack, noStack, calls }: Culprit): HTMLElement[] {
  const name = job.groupName([actor]);
  const frames = stack.map((frame) => ({ cells: [frame.function, frame.site], muted: !frame.own }));
  const last = calls.map((call) => ({
    cells: [call.name, call.site, call.arguments],
    muted: false,
  }));
  const none = html("div", { class: "muted" }, `None: ${noStack}.`);
  return [
    part("stack", `Stack of ${name}`, frames.length > 0 ? listOf(frames) : none),
    ...(last.length > 0 ? [part("calls", `Last calls of ${name}`, listOf(last))] : []),
  ];
}

export function culpritElement(job: Job, output: Quote[]): HTMLElement | false {
  const { culprit } = job.about;
  const parts = [
    ...output.map((quote) => quoteElement(job, quote)),
    ...(culprit ? culpritParts(job, culprit) : []),
  ];
  return parts.length > 0 && html("div", { class: "culprit" }, ...parts);
}
