// Building elements. A string is always text.

export type Child = Node | string | false | undefined;
type Attributes = Record<string, string | number | boolean | undefined>;

function fill<T extends Element>(element: T, attributes: Attributes, children: Child[]): T {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  setChildren(element, children);
  return element;
}

export function setChildren(element: Element, children: Child[]): void {
  element.replaceChildren();
  for (const child of children) if (child) element.append(child);
}

export function html<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): SVGElementTagNameMap[Tag] {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(text: Child, act: () => void, attributes: Attributes = {}) {
  const element = html("button", { type: "button", ...attributes }, text);
  element.addEventListener("click", act);
  return element;
}

let groups = 0;

/** A row of radio buttons. */
export class Choice<Value extends string> {
  readonly element: HTMLElement;
  private readonly inputs = new Map<Value, HTMLInputElement>();

  constructor(
    label: string,
    options: [Value, string][],
    public value: Value,
    changed: () => void,
  ) {
    const name = `choice${++groups}`;
    const labels = options.map(([option, text]) => {
      const input = html("input", { type: "radio", name, checked: option === value });
      input.addEventListener("change", () => {
        this.value = option;
        changed();
      });
      this.inputs.set(option, input);
      return html("label", {}, input, html("span", {}, text));
    });
    const attributes = { class: "choice", role: "radiogroup", "aria-label": label };
    this.element = html("div", attributes, ...labels);
  }

  /** Anything but one of its options gives the first. */
  select(text: string | null): void {
    const options = [...this.inputs.keys()];
    this.value = options.find((option) => option === text) ?? options[0];
    this.force();
  }

  /** Shows `forced` and disables the others, or without it goes back to the user's choice. */
  force(forced?: Value): Value {
    for (const [option, input] of this.inputs) {
      input.checked = option === (forced ?? this.value);
      input.disabled = forced !== undefined && option !== forced;
    }
    return forced ?? this.value;
  }
}

/** Sizes a canvas in CSS pixels, clears it, and returns a context that draws in those. */
export function prepare(canvas: HTMLCanvasElement, width: number, height: number) {
  const scale = window.devicePixelRatio;
  const [across, down] = [Math.round(width * scale), Math.round(height * scale)];
  if (canvas.width !== across || canvas.height !== down) {
    Object.assign(canvas, { width: across, height: down });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  }
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser gives the page no canvas");
  context.setTransform(scale, 0, 0, scale, 0, 0);
  context.clearRect(0, 0, width, height);
  context.textBaseline = "middle";
  context.textAlign = "left";
  return context;
}

/** Where a pointer is, from the element's corner. */
export function pointIn(element: Element, event: MouseEvent) {
  const box = element.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}
