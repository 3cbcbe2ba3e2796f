import { limitFanOut } from '../base/limiters.ts';
import { Scope, sleep } from '../base/runtime.ts';
import type { ApiResource } from '../member/member.ts';
import { resolveTarget } from '../member/resolve-resource.ts';
import { type FleetEvent, waitingEveryMs } from './answer.ts';
import { Channel } from './channel.ts';
import { ClusterRead, type SelectedMember } from './cluster-read.ts';
import type { FleetRead } from './target-reader.ts';

interface FleetReadOptions extends Pick<FleetRead, 'query' | 'authorizer' | 'clock' | 'signal'> {
  members: SelectedMember[];
}

type CreateRead = (
  selected: SelectedMember,
  fleet: FleetRead,
) => Pick<ClusterRead, 'name' | 'rights' | 'run'>;

/**
 * Asks the members in parallel. Each ends in exactly one `done` event or is counted as hidden. A member times out only
 * while we wait for it, so neither a slow reader nor the wait for its turn causes a timeout. The clusters' answers are
 * not from one instant.
 */
export async function* readFleet(
  options: FleetReadOptions,
  createRead: CreateRead = (...each) => new ClusterRead(...each),
): AsyncGenerator<FleetEvent> {
  const { members, clock, signal } = options;
  using scope = new Scope(signal);
  const events = new Channel<FleetEvent>(scope.signal);
  const catalogues = [...new Set(members.flatMap(({ member }) => member.knownCatalogue ?? []))];
  const meanings = new Map<string, ApiResource[]>();
  const fleet: FleetRead = {
    ...options,
    signal: scope.signal,
    fanOut: limitFanOut(),
    send: (event) => events.send(event),
    fail: events.fail,
    meaningsElsewhere(typed) {
      const found = meanings.get(typed) ?? catalogues.flatMap((catalogue) => resolveTarget(catalogue, typed));
      meanings.set(typed, found);
      return found;
    },
  };

  const pending = new Set(members.map((selected) => createRead(selected, fleet)));
  let hidden = 0;
  const reads = [...pending].map(async (read) => {
    const done = await read.run();
    pending.delete(read);
    if (done) events.push(done);
    else hidden++;
  });
  const end = (): void => events.close({ type: 'end', clusters: members.length - hidden, hidden });
  Promise.all(reads).then(end, events.fail);

  async function reportWaiting(): Promise<void> {
    while (!scope.signal.aborted) {
      await sleep(clock, waitingEveryMs, scope.signal);
      const clusters = [...pending].filter((read) => read.rights.visible).map((read) => read.name);
      if (events.idle) events.push({ type: 'waiting', clusters });
    }
  }
  void reportWaiting();

  yield* events;
}
