import type { LogLine } from './split-lines.ts';

/** One reading of a log from the cursor's `sinceTime`. */
export interface Replay {
  /** It has met a line that was taken before, so nothing lies between that and the new ones. */
  isJoined: boolean;
  isNew(line: LogLine): boolean;
}

const secondOf = (nanoseconds: bigint): number => Number(nanoseconds / 1_000_000_000n);
const keyOf = ({ nanoseconds, text }: LogLine): string => `${nanoseconds} ${text}`;

/**
 * How far a log has been read. Kubernetes resumes only at a whole second, lines may share a timestamp, and those
 * of stdout and stderr come slightly out of order. So it goes back a second, and knows the lines since then.
 */
export class LogCursor {
  #newest: bigint | undefined;
  #fromSecond = 0;
  readonly #recent = new Map<string, { second: number; count: number }>();

  /** Where to resume. Undefined before the first line. */
  get sinceTime(): string | undefined {
    return this.#newest === undefined ? undefined : new Date(this.#fromSecond * 1000).toISOString();
  }

  take(line: LogLine): void {
    const second = secondOf(line.nanoseconds);
    if (this.#newest === undefined || line.nanoseconds > this.#newest) this.#newest = line.nanoseconds;
    if (second - 1 > this.#fromSecond) {
      this.#fromSecond = second - 1;
      for (const [key, seen] of this.#recent) if (seen.second < this.#fromSecond) this.#recent.delete(key);
    }
    if (second < this.#fromSecond) return;
    const key = keyOf(line);
    this.#recent.set(key, { second, count: (this.#recent.get(key)?.count ?? 0) + 1 });
  }

  replay(): Replay {
    const newest = this.#newest;
    const toSkip = new Map([...this.#recent].map(([key, { count }]) => [key, count]));
    return {
      isJoined: newest === undefined,
      isNew(line) {
        if (newest === undefined || line.nanoseconds > newest) return true;
        const count = toSkip.get(keyOf(line)) ?? 0;
        // What comes before the first known line was left out by --tail or --since.
        if (count === 0) return this.isJoined;
        toSkip.set(keyOf(line), count - 1);
        this.isJoined = true;
        return false;
      },
    };
  }
}
