import { decode } from "./data/decode";
import { Job } from "./data/job";
import { Query } from "./data/query";
import { Kind } from "./data/vocabulary";
import { placeOf } from "./timeline/places";
import { Timeline } from "./timeline/timeline";
import { Address } from "./ui/address";
import { html, setChildren } from "./ui/dom";
import { readPalette } from "./ui/palette";
import type { View } from "./ui/section";
import { Annotations } from "./views/annotations";
import { Communication } from "./views/communication";
import { Devices } from "./views/devices";
import { FilterBar } from "./views/filter_bar";
import { findingsElement } from "./views/findings";
import { headingElement } from "./views/heading";
import { MessageSizes } from "./views/message_sizes";
import { Operations } from "./views/operations";
import { Pace } from "./views/pace";
import { TimeUse } from "./views/time_use";

function showJob(job: Job, main: HTMLElement): void {
  const timeline = new Timeline(job, () => address.noteChange());
  const filterBar = new FilterBar(job, () => timeline.span, refresh);
  // The timeline comes last, because a new filter of time moves it.
  const address: Address = new Address([filterBar, timeline]);
  const views: View[] = [timeline];
  const hasCalls = job.series.kind.includes(Kind.Call);
  if (job.about.processes.some((process) => process.pace.some(Boolean))) {
    views.push(
      new Pace(job, (span) => {
        timeline.goTo({ span, culprits: [] });
        timeline.reveal();
      }),
    );
  }
  if (hasCalls) views.push(new TimeUse(job));
  if (hasCalls || job.series.kind.includes(Kind.Uct)) {
    views.push(
      new Communication(job, (actors) => filterBar.chooseActors(actors)),
      new Devices(job),
      new MessageSizes(job),
      new Operations(job),
    );
  }
  if (job.about.processes.some((process) => process.labels.length > 0)) {
    views.push(new Annotations(job));
  }

  // One view at a time, so that the page answers meanwhile. A newer refresh takes over.
  let timer = 0;
  function refresh(): void {
    clearTimeout(timer);
    address.noteChange();
    main.setAttribute("aria-busy", "true");
    const query = new Query(job, filterBar.filters);
    const palette = readPalette();
    const showFrom = (index: number) => {
      views[index].show(query, palette);
      if (index + 1 < views.length) timer = window.setTimeout(showFrom, 0, index + 1);
      else main.setAttribute("aria-busy", "false");
    };
    showFrom(0);
  }

  const findings = findingsElement(job, (finding) => {
    filterBar.clear();
    timeline.goTo(placeOf(job, finding));
    timeline.reveal();
  });
  const sections = views.map((view) => view.section);
  setChildren(main, [
    headingElement(job, sections),
    findings,
    filterBar.element,
    ...sections.map((section) => section.element),
  ]);
  address.restore();

  let width = main.clientWidth;
  new ResizeObserver(() => {
    if (width !== (width = main.clientWidth)) requestAnimationFrame(refresh);
  }).observe(main);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
}

async function open(main: HTMLElement): Promise<void> {
  try {
    const data = document.getElementById("data");
    const job = new Job(await decode(data?.textContent ?? ""));
    data?.remove();
    document.title = `${job.about.program} · job ${job.about.id} · uctrace`;
    showJob(job, main);
  } catch (error) {
    const reason = `This report cannot be shown. Its file may be damaged: ${String(error)}`;
    setChildren(main, [html("p", { class: "placeholder", role: "alert" }, reason)]);
    console.error(error);
  }
}

void open(document.getElementById("report") ?? document.body);
