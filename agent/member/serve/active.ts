import { agent } from '../../../shared/api/names.ts';
import type { LoopDelay } from '../../../shared/base/loop-delay.ts';
import { retryForever } from '../../../shared/base/retry.ts';
import { outcomeLogger, type Runtime, Scope, sleep } from '../../../shared/base/runtime.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn, resourcePath } from '../../../shared/kube/objects.ts';
import { Observer } from '../../../shared/member/observer.ts';
import { faultOf, type Report } from '../../../shared/tunnel/messages.ts';
import { timersFor } from '../../../shared/tunnel/timers.ts';
import type { AgentContext, AgentStats } from '../connection/context.ts';
import { ApiCheck, Heartbeat } from '../connection/heartbeat.ts';
import { Identity } from '../connection/identity.ts';
import { TunnelDialer } from '../connection/tunnel-dialer.ts';
import { runAgentChecks } from '../diagnose/checks.ts';
import type { Election } from '../election/election.ts';
import { mayLeave } from '../election/policy.ts';
import type { Keyring } from '../local/keyring.ts';
import { accessConnection, MemberApi } from '../local/member-api.ts';
import { readSettings, type Settings } from '../local/settings.ts';
import { answerProbe, serveStream } from './requests.ts';

const drainPollMs = 50;
/** The observer polls more than twice for each renewal of a Lease, so that both active agents see every renewal. */
const observerPollMs = 2000;

type AgentParts = Omit<AgentContext, 'deadlines' | 'report' | 'diagnose'> & { delay: LoopDelay };

interface Pod {
  own: ApiClient;
  settings: Settings;
  keyring: Keyring;
  node: string;
  election: Election;
  stats: AgentStats;
  delay: LoopDelay;
}

/**
 * Serves the hub until the pod loses its slot or stops. It then drains, so that reads move to another agent before its
 * tunnel closes. Standbys never load this module.
 */
export async function serveActive(pod: Pod, runtime: Runtime): Promise<void> {
  const { election, stats } = pod;
  const { clock } = runtime;
  using period = new Scope(runtime.signal);
  let dialer: TunnelDialer | undefined;
  const serving = serve(pod, { ...runtime, signal: period.signal }, (made) => {
    dialer = made;
    made.changes.listen(() => setTunnel(made.isUp), period.signal);
  });

  function setTunnel(isUp: boolean): void {
    stats.tunnelUp = isUp;
    election.setTunnel(isUp);
  }

  stats.active = true;
  await Promise.race([serving, election.changes.until(() => election.phase !== 'active', period.signal)]);
  stats.active = false;

  dialer?.drain();
  const startedAt = clock.now();
  const isOver = (): boolean =>
    mayLeave({
      slots: election.slots,
      id: election.id,
      elapsedMs: clock.now() - startedAt,
      hasTunnel: dialer?.isUp ?? false,
      hasStreams: dialer?.isBusy ?? false,
    });
  while (!isOver()) await sleep(clock, drainPollMs);
  period.abort();
  setTunnel(false);
  await serving.catch((error: unknown) => {
    if (error !== period.signal.reason) throw error;
  });
}

async function serve(
  { own, settings, keyring, node, stats, delay }: Pod,
  runtime: Runtime,
  onDialer: (dialer: TunnelDialer) => void,
): Promise<void> {
  const { clock, signal } = runtime;
  const { name, intervalMs } = settings;
  await using api = new MemberApi(accessConnection(own, clock), { ...runtime, clock: delay.deadlines });
  const clusterUID = await retryForever(runtime, "reading the cluster's identity", () => api.clusterUID());
  // A standby hears of no rotation.
  await retryForever(runtime, 'reading the key', () => keyring.read());
  const parts: AgentParts = {
    ...runtime,
    api,
    stats,
    delay,
    observer: createObserver(api, own, runtime),
    identity: new Identity(
      { sub: name, clusterUID, node, intervalMs, readsLeases: true },
      keyring.key,
      clock,
    ),
    keyring,
    timers: timersFor(intervalMs),
    own,
    route: () => keyring.routeOf(settings.route),
    rereadRoute() {
      if (signal.aborted) return;
      const reading = readSettings(own).then(({ route }) => {
        if (JSON.stringify(route) !== JSON.stringify(settings.route)) settings.route = route;
      });
      // If the API server is down too, keep the current route.
      void Promise.allSettled([reading, keyring.read()]);
    },
  };
  await runAgent(parts, onDialer);
}

/** Holds the tunnel and sends heartbeats beside it, until the signal aborts. Neither waits for the other. */
export async function runAgent(parts: AgentParts, onDialer: (dialer: TunnelDialer) => void): Promise<void> {
  const { delay, identity, keyring } = parts;
  const context: AgentContext = {
    ...parts,
    deadlines: delay.deadlines,
    report,
    diagnose: (signal) => runAgentChecks(context, signal),
  };
  const check = new ApiCheck(context);
  const dialer = new TunnelDialer(context, {
    onProbe: () => answerProbe(context),
    onStream: (request, stream) => void serveStream(context, request, stream),
  });
  onDialer(dialer);
  const heartbeat = new Heartbeat(context, () => dialer.retryNow());
  delay.overloads.listen(() => heartbeat.reportOverload(), context.signal);
  keyring.changes.listen(() => {
    identity.useKey(keyring.key);
    dialer.retryNow();
  }, context.signal);
  const tests = [dialer, heartbeat, check].map(({ newConnections }) => newConnections);

  function report(): Report {
    const blocked = tests.find((test) => test.blocked)?.blocked;
    return {
      check: check.latest,
      blocked: blocked && faultOf(blocked),
      dial: dialer.error && faultOf(dialer.error),
      kubernetesVersion: check.kubernetesVersion,
      delayMs: delay.isOverloaded ? Math.round(delay.recentMs) : undefined,
    };
  }

  const observing = context.observer.run(outcomeLogger(context.log, 'observing the API server'));
  // If this read fails, the test of new connections repeats it.
  await check.readVersion().catch(() => {});
  const { clock, timers, signal } = context;
  await Promise.all([
    observing,
    heartbeat.run(check),
    dialer.run(heartbeat),
    ...tests.map((test) => test.run(clock, timers, () => heartbeat.testEveryMs, signal)),
  ]);
}

/**
 * Observes the agents' Leases, whose renewals both active agents witness. An agent without the right to them
 * observes a Namespace, and then vouches only for its own versions.
 */
function createObserver(api: MemberApi, own: ApiClient, { clock, signal }: Runtime): Observer {
  // Where new connections are blocked, the observer's watches would take the open one that the election depends on.
  const leaseClient = new ApiClient({ ...own.connection, close: undefined });
  signal.addEventListener('abort', () => void leaseClient.close());
  return new Observer(
    [
      { api: leaseClient, path: resourcePath(builtIn.leases, { namespace: agent.namespace }) },
      {
        api: api.watches,
        path: resourcePath(builtIn.namespaces),
        query: { fieldSelector: 'metadata.name=kube-system' },
      },
    ],
    { clock, pollMs: observerPollMs, signal },
  );
}
