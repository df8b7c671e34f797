// Turns the pointer, the wheel and the keys into what the timeline can do.
import { pointIn } from "../ui/dom";
import { hideTooltip, showTooltip, type Facts } from "../ui/tooltip";

/** Positions are from the corner of the lanes' frame, without the names beside it. */
export interface Actions {
  gutter(): number;
  width(): number;
  zoom(factor: number, x: number): void;
  pan(pixels: number): void;
  /** Shows a stretch that is being chosen, or zooms into it once it is. */
  stretch(from: number, to: number, chosen: boolean): void;
  factsAt(x: number, y: number): Facts | undefined;
  click(x: number, y: number): void;
  showAll(): void;
  /** Selects the next call, or one of the next lane. */
  step(calls: number, lanes: number): void;
  toggleChosen(): void;
  deselect(): void;
}

/** Whether the key means something of its own where the focus is, or the timeline is out of sight. */
function isForOthers(
  { key, target }: KeyboardEvent,
  section: HTMLElement,
  frame: HTMLElement,
): boolean {
  if (target === frame || !(target instanceof Element)) return false;
  const { top, bottom } = frame.getBoundingClientRect();
  if (top >= innerHeight || bottom <= 0 || target.matches('input[type="text"], select'))
    return true;
  if (key === "Enter" || key === "Escape") return true;
  if (key.startsWith("Arrow") && target.matches('input[type="radio"]')) return true;
  return (key === "ArrowUp" || key === "ArrowDown") && !section.contains(target);
}

function listenToKeys(section: HTMLElement, frame: HTMLElement, actions: Actions): void {
  const zoom = (factor: number) => () => actions.zoom(factor, actions.width() / 2);
  const keys: Partial<Record<string, () => void>> = {
    "+": zoom(2),
    "=": zoom(2),
    "-": zoom(0.5),
    "0": () => actions.showAll(),
    ArrowLeft: () => actions.pan(actions.width() / 5),
    ArrowRight: () => actions.pan(-actions.width() / 5),
    ArrowUp: () => actions.step(0, -1),
    ArrowDown: () => actions.step(0, 1),
    n: () => actions.step(1, 0),
    p: () => actions.step(-1, 0),
    Enter: () => actions.toggleChosen(),
    Escape: () => actions.deselect(),
  };
  // Whoever has clicked on one of its controls wants to go on with the timeline.
  section.addEventListener("pointerup", ({ target }) => {
    if (target instanceof Element && target.closest(".controls, .overview")) {
      setTimeout(() => frame.focus({ preventScroll: true }));
    }
  });
  document.addEventListener("keydown", (event) => {
    const act = keys[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (
      !act ||
      isForOthers(event, section, frame) ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey
    )
      return;
    event.preventDefault();
    act();
  });
}

export function listen(
  section: HTMLElement,
  frame: HTMLElement,
  canvas: HTMLElement,
  actions: Actions,
): void {
  const at = (event: MouseEvent) => {
    const { x, y } = pointIn(canvas, event);
    return { x: x - actions.gutter(), y };
  };
  listenToKeys(section, frame, actions);

  // The wheel scrolls the page, until the user has turned to the timeline.
  const onWheel = (event: WheelEvent) => {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32;
    const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    const { x } = at(event);
    if (sideways || event.shiftKey) {
      actions.pan(-unit * (sideways ? event.deltaX : event.deltaY));
    } else if (event.ctrlKey || event.metaKey || (document.activeElement === frame && x >= 0)) {
      actions.zoom(2 ** Math.max(-1, Math.min((-unit * event.deltaY) / 150, 1)), Math.max(x, 0));
    } else {
      return;
    }
    event.preventDefault();
    hideTooltip();
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
  canvas.addEventListener("dblclick", (event) => {
    if (at(event).x >= 0) actions.zoom(4, at(event).x);
  });

  let drag: { from: number; last: number; moved: boolean; stretches: boolean } | undefined;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    const { x } = at(event);
    drag = { from: x, last: x, moved: false, stretches: event.shiftKey };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const { x, y } = at(event);
    canvas.style.cursor = x < 0 ? "pointer" : "";
    showTooltip(event, drag ? undefined : actions.factsAt(x, y));
    if (!drag || !(drag.moved ||= Math.abs(x - drag.from) > 3)) return;
    if (drag.stretches) actions.stretch(drag.from, x, false);
    else actions.pan(x - drag.last);
    drag.last = x;
  });
  canvas.addEventListener("pointerup", (event) => {
    const { x, y } = at(event);
    if (drag && !drag.moved) actions.click(x, y);
    else if (drag?.stretches) actions.stretch(drag.from, x, true);
  });
  canvas.addEventListener("lostpointercapture", () => (drag = undefined));
  canvas.addEventListener("pointerleave", hideTooltip);
}
