// A table whose rows may open into further rows.
import { button, html, setChildren, type Child } from "./dom";
import { durationText, numberText, sizeText } from "./format";

/** A number as people read it, with its exact value. */
export interface Figure {
  text: string;
  value: number;
  exact?: string;
}

export type Cell = string | Figure;

export interface Row {
  label: string;
  /** Tells it from its siblings, if the label does not. */
  key?: string;
  note?: string;
  colour?: string;
  cells: Cell[];
  children?: Row[];
}

export const count = (value: number): Figure => ({ text: numberText(value), value });

export const size = (value: number): Figure => ({
  text: sizeText(value),
  value,
  exact: `${numberText(value)} bytes`,
});

export const duration = (value: number): Figure => ({
  text: durationText(value),
  value,
  exact: `${(value / 1e9).toFixed(9)} s`,
});

export function swatch(colour: string, kind = ""): HTMLElement {
  const element = html("span", { class: `swatch ${kind}` });
  element.style.setProperty("--colour", colour);
  return element;
}

const firstRows = 10;

export class Table {
  readonly element = html("div", { class: "table" });
  /** By the labels that lead to a row: whether the user has toggled it, or how many it shows. */
  private readonly toggled = new Set<string>();
  private readonly limits = new Map<string, number>();
  private headings: string[] = [];
  private rows: Row[] = [];

  /** The first `textColumns` hold words. Rows less than `openDepth` deep begin open. */
  constructor(
    private readonly caption: string,
    private readonly textColumns = 1,
    private readonly openDepth = 0,
  ) {}

  show(headings: string[], rows: Row[]): void {
    this.headings = headings;
    this.rows = rows;
    this.draw();
  }

  private draw(focused?: string): void {
    const heads = this.headings.map((text, column) =>
      html("th", { scope: "col", class: this.alignment(column) }, text),
    );
    const table = html(
      "table",
      { "aria-label": this.caption },
      html("thead", {}, html("tr", {}, ...heads)),
      html("tbody", {}, ...this.lines(this.rows, "", 0)),
    );
    setChildren(this.element, [this.rows.length > 0 && table]);
    for (const each of table.querySelectorAll("button")) {
      if (each.value === focused) each.focus();
    }
  }

  private alignment(column: number): string | undefined {
    return column < this.textColumns ? undefined : "number";
  }

  private lines(rows: Row[], parent: string, depth: number): HTMLElement[] {
    const limit = this.limits.get(parent) ?? firstRows;
    const shown = rows.length <= limit + 2 ? rows : rows.slice(0, limit);
    const indent = `padding-left: ${8 + 20 * depth}px`;
    const lines = shown.flatMap((row) => {
      const key = `${parent}\n${row.key ?? row.label}`;
      const open = this.toggled.has(key) !== depth < this.openDepth;
      const head = html("th", { scope: "row", style: indent }, ...this.label(row, key, open));
      const cells = row.cells.map((cell, i) => this.cell(cell, i + 1));
      const line = html("tr", { "data-depth": depth }, head, ...cells);
      return [line, ...(open ? this.lines(row.children ?? [], key, depth + 1) : [])];
    });
    if (shown.length === rows.length) return lines;
    const value = `more${parent}`;
    const showMore = () => {
      this.limits.set(parent, 10 * limit);
      this.draw(value);
    };
    const text = `Show more (${numberText(rows.length - limit)} left)`;
    const more = button(text, showMore, { class: "link", value });
    const cell = html("td", { colspan: this.headings.length, style: indent }, more);
    return [...lines, html("tr", {}, cell)];
  }

  private label(row: Row, key: string, open: boolean): Child[] {
    const name = html("span", {}, row.colour && swatch(row.colour), row.label);
    const note = row.note && html("span", { class: "note" }, row.note);
    if (!row.children?.length) {
      name.classList.toggle(
        "leaf",
        this.rows.some((other) => other.children),
      );
      return [name, note];
    }
    const toggle = () => {
      if (!this.toggled.delete(key)) this.toggled.add(key);
      this.draw(key);
    };
    return [
      button(name, toggle, { class: "opener", "aria-expanded": `${open}`, value: key }),
      note,
    ];
  }

  private cell(cell: Cell, column: number): HTMLElement {
    const attributes = { class: this.alignment(column) };
    if (typeof cell === "string") return html("td", attributes, cell);
    return html("td", { ...attributes, "data-value": cell.value, title: cell.exact }, cell.text);
  }
}
