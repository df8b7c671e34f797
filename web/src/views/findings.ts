// The verdict, the other findings, and what the record lacks.
import type { Evidence, Finding } from "../data/description";
import { entryOf, type Job } from "../data/job";
import { button, html } from "../ui/dom";
import { countText } from "../ui/format";
import { culpritElement } from "./culprit";

const variantsOfSite = 6;
const mostRows = 24;

/** Equal facts share a row. So do those of one call and site, once it has had enough rows. */
function groupAlike(evidence: Evidence[]): { fact: Evidence; actors: number[] }[] {
  const rows = new Map<string, { fact: Evidence; actors: number[] }>();
  const variants = new Map<string, number>();
  for (const fact of evidence) {
    const place = JSON.stringify([fact.call, fact.site]);
    let key = place + JSON.stringify([fact.detail, fact.note, fact.callers, fact.callees]);
    if (!rows.has(key)) {
      variants.set(place, (variants.get(place) ?? 0) + 1);
      if ((variants.get(place) ?? 0) > variantsOfSite) key = place;
    }
    const row = entryOf(rows, key, () => ({ fact: { ...fact }, actors: [] }));
    if (row.fact.detail !== fact.detail) row.fact.detail = "…";
    if (row.fact.note !== fact.note) row.fact.note = "…";
    if (key === place) row.fact.callers = row.fact.callees = [];
    row.actors.push(fact.actor);
  }
  return [...rows.values()];
}

function evidenceTable(job: Job, finding: Finding): HTMLElement | false {
  const rows = groupAlike(finding.evidence);
  const lines = rows.slice(0, mostRows).map(({ fact, actors }) => {
    const frames = [
      ...fact.callees.map((callee) => `inside ${callee}`),
      ...fact.callers.map((caller) => `from ${caller}`),
    ].map((text) => html("div", { class: "muted" }, text));
    return html(
      "tr",
      {},
      html("th", { scope: "row" }, job.groupName(actors)),
      html("td", { class: "code" }, fact.call),
      html("td", {}, fact.detail),
      html("td", { class: "code" }, fact.site, ...frames),
      html("td", { class: "muted" }, fact.note),
    );
  });
  if (rows.length > mostRows) {
    const text = `and ${countText(rows.length - mostRows, "more row")}`;
    lines.push(html("tr", {}, html("td", { colspan: 5, class: "muted" }, text)));
  }
  const table = html("table", { "aria-label": "Evidence" }, html("tbody", {}, ...lines));
  return lines.length > 0 && html("div", { class: "evidence" }, table);
}

function findingElement(job: Job, finding: Finding, index: number, go: () => void): HTMLElement {
  const calm = finding.kind === "healthy" ? "good" : "note";
  const tone = index === 0 && !["healthy", "inconclusive"].includes(finding.kind) ? "bad" : calm;
  const more = [
    evidenceTable(job, finding),
    ...finding.notes.map((note) => html("p", { class: "muted" }, note)),
    finding.advice && html("p", {}, finding.advice),
    index === 0 && culpritElement(job, finding.output),
  ].filter(Boolean);
  const summary = html(
    more.length > 0 ? "summary" : "div",
    { class: "claim" },
    html("strong", {}, finding.title),
    html(
      "span",
      {},
      finding.summary.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()),
    ),
  );
  // The first finding that has something to show is open.
  const open = index === (job.about.findings[0].kind === "healthy" ? 1 : 0);
  return html(
    "article",
    { class: `finding ${tone}`, "data-kind": finding.kind },
    more.length > 0 ? html("details", { open }, summary, ...more) : summary,
    button("Show on timeline", go, { "aria-label": `Show on timeline: ${finding.title}` }),
  );
}

export function findingsElement(job: Job, go: (finding: Finding) => void): HTMLElement {
  const { findings, notes } = job.about;
  const lacks = html(
    "details",
    { class: "lacks", open: notes.length <= 2 },
    html("summary", {}, `What the record lacks (${notes.length})`),
    html("ul", {}, ...notes.map((note) => html("li", {}, note))),
  );
  return html(
    "section",
    { id: "findings", class: "card", "aria-label": "Verdict and findings" },
    ...findings.map((finding, index) => findingElement(job, finding, index, () => go(finding))),
    notes.length > 0 && lacks,
  );
}
