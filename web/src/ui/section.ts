import type { Query } from "../data/query";
import { html, setChildren, type Child } from "./dom";
import type { Palette } from "./palette";
import { swatch } from "./table";

/** A part of the page that the filters apply to. */
export interface View {
  readonly section: Section;
  show(query: Query, palette: Palette): void;
}

/** A view's frame: its title and controls, a line on what it covers, and its body. */
export class Section {
  readonly element: HTMLElement;
  private readonly scope = html("p", { class: "scope" });
  private readonly empty = html("p", { class: "empty", hidden: true });
  private readonly body: HTMLElement;

  constructor(
    readonly id: string,
    readonly title: string,
    controls: Child[],
    body: Child[],
  ) {
    this.body = html("div", {}, ...body);
    const heading = html("h2", { id: `${id}-title` }, title);
    this.element = html(
      "section",
      { id, class: "card", "aria-labelledby": heading.id },
      html("header", {}, heading, html("div", { class: "controls" }, ...controls)),
      this.scope,
      this.empty,
      this.body,
    );
  }

  setScope(what: string, scope: { text: string; partial: boolean }): void {
    const cover = html("span", { class: scope.partial ? "partial" : undefined }, scope.text);
    setChildren(this.scope, [what && `${what} `, scope.text && cover]);
  }

  /** Shows why there is nothing to see in place of the body, or with false the body again. */
  setEmpty(reason: string | false): void {
    this.empty.textContent = reason || "";
    this.empty.hidden = !reason;
    this.body.hidden = Boolean(reason);
  }
}

export function legendEntry(text: string, colour: string, kind = ""): HTMLElement {
  return html("span", {}, swatch(colour, kind), text);
}
