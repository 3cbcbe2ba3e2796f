/** What a run has seen. It prints as it goes, and keeps a copy for the logs. */
export class Journal {
  readonly lines: string[] = [];
  readonly violations = new Set<string>();
  readonly #counts = new Map<string, number>();
  #startedAt = Date.now();

  /** Times count from here. */
  start(): void {
    this.#startedAt = Date.now();
  }

  get elapsedMs(): number {
    return Date.now() - this.#startedAt;
  }

  print(line: string): void {
    console.log(line);
    this.lines.push(line);
  }

  /** With the time of day too, by which the product's logs go. */
  note(line: string): void {
    const seconds = (this.elapsedMs / 1000).toFixed(1).padStart(7);
    this.print(`${new Date().toISOString().slice(11, 23)} ${seconds}s  ${line}`);
  }

  /** One that lasts is told once. */
  violate(what: string): void {
    if (!this.violations.has(what)) this.note(`VIOLATION ${what}`);
    this.violations.add(what);
  }

  count(what: string): void {
    this.#counts.set(what, this.countOf(what) + 1);
  }

  countOf(what: string): number {
    return this.#counts.get(what) ?? 0;
  }
}
