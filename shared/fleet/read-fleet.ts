import { limitFanOut } from '../base/limiters.ts';
import { Scope, sleep } from '../base/runtime.ts';
import type { ApiResource } from '../member/member.ts';
import { resolveTarget } from '../member/resolve-resource.ts';
import { type FleetEvent, waitingEveryMs } from './answer.ts';
import type { ClusterRights } from './authorizer.ts';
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
export function readFleet(
  options: FleetReadOptions,
  createRead: CreateRead = (...each) => new ClusterRead(...each),
): AsyncGenerator<FleetEvent> {
  return fanOutReads<FleetEvent>(options, (selected, fleet) => createRead(selected, fleet));
}

/** One cluster's part of a request. `run` gives its last event, or nothing if the cluster is hidden. */
interface Read<Event> {
  name: string;
  rights: Pick<ClusterRights, 'visible'>;
  run(): Promise<Event | undefined>;
}

type Framing = Extract<FleetEvent, { type: 'waiting' | 'error' | 'end' }>;

/** Runs one read per member, and interleaves their events. It says whom it waits for, and counts them at the end. */
export async function* fanOutReads<Event>(
  options: FleetReadOptions,
  createRead: (selected: SelectedMember, fleet: FleetRead<Event>) => Read<Event>,
): AsyncGenerator<Event | Framing> {
  const { members, clock, signal } = options;
  using scope = new Scope(signal);
  const events = new Channel<Event | Framing>(scope.signal);
  const catalogues = [...new Set(members.flatMap(({ member }) => member.knownCatalogue ?? []))];
  const meanings = new Map<string, ApiResource[]>();
  const fleet: FleetRead<Event> = {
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
