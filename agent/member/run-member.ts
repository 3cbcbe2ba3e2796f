import { randomUUID } from 'node:crypto';
import { ApiClient } from '../../shared/kube/api-client.ts';
import { podConnection } from '../../shared/kubeconfig/pod-connection.ts';
import { createLogger, persist, type Runtime } from '../../shared/runtime.ts';
import { systemClock } from '../../shared/time/clock.ts';
import { Scope } from '../../shared/time/scope.ts';
import { timersFor } from '../../shared/time/timers.ts';
import { protocolVersion } from '../../shared/tunnel/frame.ts';
import { version } from '../../shared/version.ts';
import { accessConnection } from './access-connection.ts';
import { ensureKey, readJoinToken, readSettings, type Settings } from './agent-store.ts';
import { Identity } from './identity.ts';
import { MemberApi } from './member-api.ts';
import { runAgent } from './run-agent.ts';

/** For the agent's few reads and writes of its own objects. Short, as a heartbeat may wait for one. */
const ownRequestTimeoutMs = 5000;

export async function runMember(
  flags: { kubeconfig?: string; nodeName: string },
  stop: AbortSignal,
): Promise<void> {
  using scope = new Scope(stop);
  const runtime: Runtime = { clock: systemClock, log: createLogger(), signal: scope.signal };
  const own = new ApiClient(await podConnection(flags.kubeconfig), ownRequestTimeoutMs);
  scope.signal.addEventListener('abort', () => void own.close());
  await using api = new MemberApi(accessConnection(own, systemClock), runtime);

  const read = (): Promise<Settings> => readSettings(own, process.env);
  // Name and interval hold for this run: a pod whose ConfigMap is overwritten stays the cluster that it was.
  const { name, intervalMs, route: firstRoute } = await persist(runtime, 'reading the settings', read);
  const key = await persist(runtime, 'reading the key', () => ensureKey(own));
  const clusterUID = await persist(runtime, "reading the cluster's identity", () => api.clusterUID());
  const claims = {
    sub: name,
    clusterUID,
    agent: randomUUID(),
    node: flags.nodeName,
    version,
    protocol: protocolVersion,
    intervalMs,
  };
  let route = firstRoute;
  runtime.log.info({ cluster: name, hub: route.hubUrl.href, version }, 'the agent has started');

  await runAgent({
    ...runtime,
    api,
    identity: new Identity(claims, key, systemClock),
    timers: timersFor(intervalMs),
    route: () => route,
    rereadRoute() {
      if (scope.signal.aborted) return;
      read().then(
        (settings) =>
          (route = JSON.stringify(settings.route) === JSON.stringify(route) ? route : settings.route),
        // While the API server is away too, the route that we have is the best there is.
        () => {},
      );
    },
    readJoinToken: () => readJoinToken(own),
  });
}
