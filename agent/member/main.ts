import { parseAddress } from '../../shared/base/listen.ts';
import { createLogger } from '../../shared/base/logger.ts';
import { LoopDelay } from '../../shared/base/loop-delay.ts';
import { retryForever } from '../../shared/base/retry.ts';
import { type Runtime, Scope, systemClock } from '../../shared/base/runtime.ts';
import { version } from '../../shared/base/version.ts';
import { ApiClient } from '../../shared/kube/client.ts';
import { podConnection } from '../../shared/kube/kubeconfig/context.ts';
import { AgentStats } from './connection/context.ts';
import { Election, firstNodes } from './election/election.ts';
import { Keyring } from './local/keyring.ts';
import { ensureKey, readSettings } from './local/settings.ts';

/** This is short, as a heartbeat may wait for such a request. */
const ownRequestTimeoutMs = 5000;

interface MemberFlags {
  kubeconfig?: string;
  nodeName: string;
  metricsListen?: string;
}

/** Runs one pod of the DaemonSet. It stands by or serves, as the election says, and drains when `stop` aborts. */
export async function runMember(flags: MemberFlags, stop: AbortSignal): Promise<void> {
  const { nodeName: node, metricsListen } = flags;
  const address = metricsListen === undefined ? undefined : parseAddress(metricsListen, '--metrics-listen');
  // This scope outlives `stop`, so that the pod can drain.
  using life = new Scope();
  const runtime: Runtime = { clock: systemClock, log: createLogger(), signal: life.signal };
  const delay = new LoopDelay(runtime.clock, life.signal);
  const own = new ApiClient(await podConnection(flags.kubeconfig), ownRequestTimeoutMs, delay.deadlines);
  life.signal.addEventListener('abort', () => void own.close());
  const election = new Election(own, node, runtime, () => firstNodes(own, delay.deadlines, life.signal));
  const stats = new AgentStats();

  if (address) {
    const { serveMetrics } = await import('../../shared/base/metrics-server.ts');
    const { agentMetrics } = await import('./serve/metrics.ts');
    // Readiness never depends on the hub, so that an outage of the hub blocks no rollout.
    const isReady = (): boolean => election.phase !== 'starting';
    await serveMetrics(address, { registry: agentMetrics(stats), isReady }, runtime);
  }

  const startup = { ...runtime, signal: stop };
  // The name and the interval are read once, so overwriting the ConfigMap cannot change a running pod's identity.
  const settings = await retryForever(startup, 'reading the settings', () => readSettings(own));
  const keyring = new Keyring(own, await retryForever(startup, 'reading the key', () => ensureKey(own)));
  stop.throwIfAborted();
  runtime.log.info(
    { cluster: settings.name, hub: settings.route.hubUrl.href, version },
    'the agent has started',
  );

  stop.addEventListener('abort', () => election.leave());
  void election.run();
  while (!stop.aborted) {
    await election.changes.until(() => election.phase === 'active', stop);
    // Most pods never get here, and so never pay for the tunnel's code.
    const { serveActive } = await import('./serve/active.ts');
    await serveActive({ own, settings, keyring, node, election, stats, delay }, runtime);
  }
}
