import type { Spinner } from 'yocto-spinner';
import { escapeText } from '../../shared/base/escape-text.ts';
import { type Clock, systemClock } from '../../shared/base/runtime.ts';
import { listSome } from './text.ts';

/** A spinner that comes and goes sooner is only a flicker. */
const slowMs = 800;

/**
 * Shows on a terminal which clusters a slow query waits for. It starts only after a progress report, so it never
 * draws over a login prompt.
 */
export function withSpinner<T>(
  ask: (onWaiting: (clusters: string[]) => void) => Promise<T>,
  stream: NodeJS.WriteStream = process.stderr,
  clock: Clock = systemClock,
): Promise<T> {
  const startedAt = clock.now();
  const askAndShow = (show: (text: string) => void): Promise<T> =>
    ask((clusters) => {
      if (clusters.length > 0 && clock.now() - startedAt >= slowMs) show(`waiting for ${listSome(clusters)}`);
    });
  return withProgress(askAndShow, stream);
}

/** Keeps the latest text that `work` shows on a terminal's last line, below whatever is printed meanwhile. */
export async function withProgress<T>(
  work: (show: (text: string) => void) => Promise<T>,
  stream: NodeJS.WriteStream = process.stderr,
): Promise<T> {
  let shown: Promise<Spinner> | undefined;
  function show(line: string): void {
    if (!stream.isTTY) return;
    const text = escapeText(line);
    // The spinner's own handler ends the process, which would cut off a command that has something to undo.
    const handleSignals = process.listenerCount('SIGINT') === 0;
    shown ??= import('yocto-spinner').then((spinner) =>
      spinner.default({ stream, text, handleSignals }).start(),
    );
    shown = shown.then((spinner) => {
      if (spinner.text !== text) spinner.text = text;
      return spinner;
    });
  }
  return work(show).finally(async () => (await shown)?.stop());
}
