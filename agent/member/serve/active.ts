import { type KeyObject, randomUUID } from 'node:crypto';
import { agent } from '../../../shared/api/names.ts';
import { sleep } from '../../../shared/base/clock.ts';
import { outcomeLogger, retryForever, type Runtime } from '../../../shared/base/runtime.ts';
import { Scope } from '../../../shared/base/scope.ts';
import { version } from '../../../shared/base/version.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import { Observer } from '../../../shared/member/observer.ts';
import { faultOf, type Report } from '../../../shared/tunnel/messages.ts';
import { timersFor } from '../../../shared/tunnel/timers.ts';
import { ApiCheck } from '../connection/api-check.ts';
import type { AgentContext, AgentStats } from '../connection/context.ts';
import { Heartbeat } from '../connection/heartbeat.ts';
import { Identity } from '../connection/identity.ts';
import { TunnelDialer } from '../connection/tunnel-dialer.ts';
import type { Election } from '../election/election.ts';
import { mayLeave } from '../election/policy.ts';
import { accessConnection } from '../local/access-account.ts';
import { MemberApi } from '../local/member-api.ts';
import { readJoinToken, readSettings, type Settings } from '../local/settings.ts';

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
  let holder: TunnelDialer | undefined;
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
  onHolder: (holder: TunnelDialer) => void,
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

/** Holds the tunnel and sends heartbeats beside it, until the signal aborts. Neither waits for the other. */
export async function runAgent(
  parts: Omit<AgentContext, 'report'>,
  onHolder: (holder: TunnelDialer) => void,
): Promise<void> {
  const context: AgentContext = { ...parts, report };
  const check = new ApiCheck(context);
  const holder = new TunnelDialer(context);
  onHolder(holder);
  const heartbeat = new Heartbeat(context, () => holder.hurry());
  const tests = [holder, heartbeat, check].map(({ newConnections }) => newConnections);

  function report(): Report {
    const blocked = tests.find((test) => test.blocked)?.blocked;
    return {
      check: check.latest,
      blocked: blocked && faultOf(blocked),
      dial: holder.error && faultOf(holder.error),
      kubernetesVersion: check.kubernetesVersion,
    };
  }

  const observing = context.observer.run(outcomeLogger(context.log, 'observing the API server'));
  // If it fails, the test of new connections asks again.
  await check.readVersion().catch(() => {});
  const { clock, timers, signal } = context;
  await Promise.all([
    observing,
    heartbeat.run(check),
    holder.run(heartbeat),
    ...tests.map((test) => test.run(clock, timers, () => heartbeat.testEveryMs, signal)),
  ]);
}

/** Under half the time between a Lease's renewals, so that both active agents see every one. */
const pollMs = 2000;

/**
 * Observes the agents' Leases, whose renewals both active agents witness. An agent without the right to them
 * observes a Namespace, and then vouches only for its own versions.
 */
export function createObserver({
  api,
  own,
  clock,
  signal,
}: Pick<AgentContext, 'api' | 'own' | 'clock' | 'signal'>): Observer {
  // Its held watches would take the open connection that the election depends on where new ones are blocked.
  const apart = new ApiClient({ ...own.connection, close: undefined });
  signal.addEventListener('abort', () => void apart.close());
  return new Observer(
    [
      { api: apart, path: `/apis/coordination.k8s.io/v1/namespaces/${agent.namespace}/leases` },
      { api: api.watches, path: '/api/v1/namespaces', query: { fieldSelector: 'metadata.name=kube-system' } },
    ],
    { clock, pollMs, signal },
  );
}
