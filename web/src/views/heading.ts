import type { Job } from "../data/job";
import { button, html } from "../ui/dom";
import { countText, durationText } from "../ui/format";
import type { Section } from "../ui/section";

export function headingElement(job: Job, sections: Section[]): HTMLElement {
  const { about } = job;
  const ranks = job.actors.filter((actor) => actor.rank >= 0).length;
  const size = ranks > 0 ? countText(ranks, "rank") : countText(job.actors.length, "process");
  const where = about.hosts.length === 1 ? job.hostName(0) : countText(about.hosts.length, "node");
  const facts = [
    `${size} on ${where}`,
    `${durationText(about.length)} from ${about.started}`,
    about.ending,
    about.mpi,
    about.ucx && `UCX ${about.ucx}`,
  ];
  const links = sections.map(({ element, title }) =>
    button(title, () => element.scrollIntoView(), { class: "link" }),
  );
  return html(
    "header",
    { class: "heading" },
    html("h1", {}, about.program, " ", html("span", {}, `job ${about.id}`)),
    html("nav", { "aria-label": "Views" }, ...links),
    html("p", {}, facts.filter(Boolean).join(" · ")),
    html("p", { class: "brand" }, `uctrace ${about.version}`),
  );
}
