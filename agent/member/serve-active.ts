import { type KeyObject, randomUUID } from 'node:crypto';
import { sleep } from '../../shared/base/clock.ts';
import { retryForever, type Runtime } from '../../shared/base/runtime.ts';
import { Scope } from '../../shared/base/scope.ts';
import { version } from '../../shared/base/version.ts';
import type { ApiClient } from '../../shared/kube/client.ts';
import { timersFor } from '../../shared/tunnel/timers.ts';
import { accessConnection } from './access-connection.ts';
import type { AgentContext } from './agent-context.ts';
import type { AgentStats } from './agent-stats.ts';
import { readJoinToken, readSettings, type Settings } from './agent-store.ts';
import { createObserver } from './create-observer.ts';
import type { Election } from './election/election.ts';
import { mayLeave } from './election/may-leave.ts';
import { Identity } from './identity.ts';
import { MemberApi } from './member-api.ts';
import { runAgent } from './run-agent.ts';
import type { TunnelHolder } from './tunnel-holder.ts';

/** How often a drain looks whether it is over. */
const drainPollMs = 50;

export interface Pod {
  /** Its API server, as `fed-member`. */
  own: ApiClient;
  settings: Settings;
  key: KeyObject;
  node: string;
  election: Election;
  stats: AgentStats;
}

/** One active spell: serves the hub until the pod loses its place or stops, and then drains. */
export async function serveActive(pod: Pod, runtime: Runtime): Promise<void> {
  const { election, stats } = pod;
  const { clock } = runtime;
  using spell = new Scope(runtime.signal);
  let holder: TunnelHolder | undefined;
  const serving = serve(pod, { ...runtime, signal: spell.signal }, (made) => {
    holder = made;
    made.changes.listen(() => noteTunnel(made.isUp), spell.signal);
  });

  function noteTunnel(isUp: boolean): void {
    stats.tunnelUp = isUp;
    election.setTunnel(isUp);
  }

  stats.active = true;
  await Promise.race([serving, election.changes.until(() => election.phase !== 'active', spell.signal)]);
  stats.active = false;

  holder?.drain();
  const startedAt = clock.now();
  const isOver = (): boolean =>
    mayLeave({
      places: election.places,
      id: election.id,
      elapsedMs: clock.now() - startedAt,
      hasTunnel: holder?.isUp ?? false,
      hasStreams: holder?.isBusy ?? false,
    });
  while (!isOver()) await sleep(clock, drainPollMs);
  spell.abort();
  noteTunnel(false);
  await serving.catch((error: unknown) => {
    if (error !== spell.signal.reason) throw error;
  });
}

async function serve(
  { own, settings, key, node, stats }: Pod,
  runtime: Runtime,
  onHolder: (holder: TunnelHolder) => void,
): Promise<void> {
  const { clock, signal } = runtime;
  const { name, intervalMs } = settings;
  await using api = new MemberApi(accessConnection(own, clock), runtime);
  const clusterUID = await retryForever(runtime, "reading the cluster's identity", () => api.clusterUID());
  const claims = {
    sub: name,
    clusterUID,
    agent: randomUUID(),
    node,
    version,
    intervalMs,
    readsLeases: true,
  };

  const parts: Omit<AgentContext, 'report'> = {
    ...runtime,
    api,
    stats,
    observer: createObserver({ api, own, clock, signal }),
    identity: new Identity(claims, key, clock),
    timers: timersFor(intervalMs),
    own,
    route: () => settings.route,
    rereadRoute() {
      if (signal.aborted) return;
      readSettings(own, process.env).then(
        ({ route }) => {
          if (JSON.stringify(route) !== JSON.stringify(settings.route)) settings.route = route;
        },
        // While the API server is away too, the route that we have is the best there is.
        () => {},
      );
    },
    readJoinToken: () => readJoinToken(own),
  };
  await runAgent(parts, onHolder);
}
