import { html, setChildren } from "./dom";

export interface Facts {
  title: string;
  lines: [name: string, value: string][];
}

export function factsElement({ title, lines }: Facts): HTMLElement {
  const terms = lines.flatMap(([name, value]) =>
    value ? [html("dt", {}, name), html("dd", {}, value)] : [],
  );
  return html("div", { class: "facts" }, html("strong", {}, title), html("dl", {}, ...terms));
}

const box = html("div", { class: "tooltip", role: "tooltip", hidden: true });
document.body.append(box);
addEventListener("scroll", hideTooltip, { capture: true, passive: true });

export function hideTooltip(): void {
  box.hidden = true;
}

export function showTooltip(event: MouseEvent, facts: Facts | undefined): void {
  box.hidden = !facts;
  if (!facts) return;
  setChildren(box, [factsElement(facts)]);
  const beside = (at: number, size: number, room: number) =>
    `${Math.max(0, at + 16 + size <= room ? at + 16 : at - 12 - size)}px`;
  box.style.left = beside(event.clientX, box.offsetWidth, document.documentElement.clientWidth);
  box.style.top = beside(event.clientY, box.offsetHeight, innerHeight);
}

export function addTooltip(
  element: HTMLElement | SVGElement,
  factsAt: (event: MouseEvent) => Facts | undefined,
): void {
  element.onpointermove = (event) => showTooltip(event, factsAt(event));
  element.onpointerleave = hideTooltip;
}
