import type { Spinner } from 'yocto-spinner';
import { escapeText } from '../../shared/base/escape-text.ts';
import { type Clock, systemClock } from '../../shared/base/runtime.ts';

/** A spinner that comes and goes sooner is only a flicker. */
const slowMs = 800;
const maxNames = 5;

export async function withSpinner<T>(ask: (onWaiting: WaitingSpinner['show']) => Promise<T>): Promise<T> {
  await using spinner = new WaitingSpinner();
  return await ask((clusters) => spinner.show(clusters));
}

/**
 * Shows on a terminal which clusters a slow query waits for. It starts only after a progress report, so it never
 * draws over a login prompt.
 */
export class WaitingSpinner implements AsyncDisposable {
  readonly #stream: NodeJS.WriteStream;
  readonly #clock: Clock;
  readonly #startedAt: number;
  #spinner: Promise<Spinner> | undefined;

  constructor(stream: NodeJS.WriteStream = process.stderr, clock: Clock = systemClock) {
    this.#stream = stream;
    this.#clock = clock;
    this.#startedAt = clock.now();
  }

  show(clusters: string[]): void {
    if (!this.#stream.isTTY || clusters.length === 0 || this.#clock.now() - this.#startedAt < slowMs) return;
    const more = clusters.length > maxNames ? ` and ${clusters.length - maxNames} more` : '';
    const text = escapeText(`waiting for ${clusters.slice(0, maxNames).join(', ')}${more}`);
    this.#spinner ??= import('yocto-spinner').then((spinner) =>
      spinner.default({ stream: this.#stream, text }).start(),
    );
    this.#spinner = this.#spinner.then((spinner) => {
      if (spinner.text !== text) spinner.text = text;
      return spinner;
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    (await this.#spinner)?.stop();
  }
}
