// Keeps the view in the page's address, so that a reload, a sent link and Back show the same.

/** A part of the page that has something to keep there. */
export interface Addressed {
  save(address: URLSearchParams): void;
  /** What the address lacks is as on opening. It may have been typed, or be another job's. */
  restore(address: URLSearchParams): void;
}

/** A drag or a run of keys is one step of the history. */
const restMs = 400;

export class Address {
  private timer = 0;
  private shown = "";

  constructor(private readonly parts: Addressed[]) {
    addEventListener("popstate", () => this.restore());
  }

  restore(): void {
    const address = new URLSearchParams(location.hash.slice(1));
    for (const part of this.parts) part.restore(address);
    this.shown = this.text();
  }

  noteChange(): void {
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => {
      if (this.shown !== (this.shown = this.text())) history.pushState(null, "", `#${this.shown}`);
    }, restMs);
  }

  private text(): string {
    const address = new URLSearchParams();
    for (const part of this.parts) part.save(address);
    return address.toString();
  }
}
