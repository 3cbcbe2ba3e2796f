import { type Clock, systemClock } from '../../shared/base/runtime.ts';
import { type ClusterState, report } from '../cli/results.ts';
import { screenOf } from '../cli/screen.ts';
import type { Update } from '../client/fleet/cluster-view.ts';
import { describeOutages } from './coverage.ts';
import { describeUpdate } from './fleet-view.ts';
import { listClusters } from './text.ts';

/** Long enough to gather the clusters that one cause takes down, and too short for a person to notice. */
const gatherMs = 100;

/**
 * Writes a watch's lines on stderr. A pipe gets one at once for each cluster. On a terminal, clusters that go or come
 * back together share a line, so that an outage does not push the rows off the screen. Hold it with `using`.
 */
export class WatchNotes implements Disposable {
  readonly #clock: Clock;
  readonly #held = new Map<string, ClusterState>();
  #time: string | undefined;
  #cancel: (() => void) | undefined;

  constructor(clock = systemClock) {
    this.#clock = clock;
  }

  take(update: Exclude<Update, { type: 'rows' }>, time?: string): void {
    const line = describeUpdate(update);
    if (!line) return;
    const change = screenOf(process.stderr).width < Infinity ? plainChangeOf(update) : undefined;
    // What is said of one cluster keeps its order.
    if (!change || this.#held.has(change.name)) this.flush();
    if (!change) return write(line, time);
    this.#held.set(change.name, change);
    this.#time ??= time;
    this.#cancel ??= this.#clock.after(gatherMs, () => this.flush());
  }

  flush(): void {
    const changes = [...this.#held.values()];
    const back = changes.filter(({ state }) => state === 'fresh').map(({ name }) => name);
    for (const line of describeOutages(changes)) write(line, this.#time);
    if (back.length > 0)
      write(`note: ${listClusters(back)} ${back.length > 1 ? 'are' : 'is'} in sync`, this.#time);
    this.#cancel?.();
    this.#held.clear();
    [this.#time, this.#cancel] = [undefined, undefined];
  }

  [Symbol.dispose](): void {
    this.flush();
  }
}

/** A cluster that is out of sync, or in sync with nothing more to say. */
function plainChangeOf(update: Update): ClusterState | undefined {
  if (update.type !== 'status') return undefined;
  const { state, reason, message } = update.status;
  if (state === 'removed' || (state === 'fresh' && message)) return undefined;
  return { name: update.cluster, state, reason, message };
}

function write(line: string, time: string | undefined): void {
  report(time ? `${time} ${line}` : line);
}
