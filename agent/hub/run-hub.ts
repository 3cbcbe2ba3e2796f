import { ApiClient } from '../../shared/kube/api-client.ts';
import { podConnection } from '../../shared/kubeconfig/pod-connection.ts';
import { listen, parseAddress } from '../../shared/listen.ts';
import { createLogger, type Runtime } from '../../shared/runtime.ts';
import { serveMetrics } from '../../shared/serve-metrics.ts';
import { systemClock } from '../../shared/time/clock.ts';
import { Scope } from '../../shared/time/scope.ts';
import { version } from '../../shared/version.ts';
import { createAgentServer } from './agents/agent-server.ts';
import { Enrolments } from './agents/enrolments.ts';
import { createApiServer } from './api/api-server.ts';
import { readJudgingMark, renewJudgingMark } from './health/judging-mark.ts';
import { ClusterRecords } from './membership/cluster-records.ts';
import { Fleet } from './membership/fleet.ts';
import { Memory } from './memory/memory.ts';
import { HubMetrics } from './metrics/hub-metrics.ts';
import { Settings } from './settings.ts';
import { Certificates } from './tls/certificates.ts';

export interface HubFlags {
  kubeconfig?: string;
  apiListen: string;
  agentListen: string;
  metricsListen?: string;
  name: string;
  remember?: string;
  cacheSize?: string;
}

export async function runHub(flags: HubFlags, stop: AbortSignal): Promise<void> {
  const apiAddress = parseAddress(flags.apiListen, '--api-listen');
  const agentAddress = parseAddress(flags.agentListen, '--agent-listen');
  const metricsAddress =
    flags.metricsListen === undefined ? undefined : parseAddress(flags.metricsListen, '--metrics-listen');
  const memory = new Memory(flags);
  using scope = new Scope(stop);
  const runtime: Runtime = { clock: systemClock, log: createLogger(), signal: scope.signal };
  const controlPlane = new ApiClient(await podConnection(flags.kubeconfig));
  scope.signal.addEventListener('abort', () => void controlPlane.close());

  const fleet = new Fleet(new ClusterRecords(controlPlane, flags.name), memory, runtime);
  const metrics = new HubMetrics({ fleet, shelf: memory.shelf, clock: runtime.clock });
  const settings = new Settings();
  memory.follow(settings, runtime);
  const enrolments = new Enrolments(controlPlane, fleet, runtime);
  const [certificates, lastJudgedMs] = await Promise.all([
    Certificates.load(controlPlane, runtime),
    readJudgingMark(controlPlane, runtime),
    fleet.load(controlPlane),
    enrolments.load(),
    settings.load(controlPlane, runtime),
  ]);
  for (const { cluster } of fleet.entries.values()) cluster.recordGap(lastJudgedMs);
  const servers = {
    api: createApiServer(
      { controlPlane, fleet, metrics, frontProxy: () => certificates.frontProxy },
      runtime,
    ),
    agents: createAgentServer(enrolments, metrics, runtime),
  };
  await certificates.maintain(servers, fleet, settings);
  await listen(servers.api, apiAddress, scope.signal);
  await listen(servers.agents, agentAddress, scope.signal);
  // Last, so that a hub that cannot start is absent to Prometheus, and never shows an empty fleet.
  if (metricsAddress)
    await serveMetrics(metricsAddress, { registry: metrics.registry, isReady: () => true }, runtime);
  runtime.log.info({ api: flags.apiListen, agents: flags.agentListen, version }, 'the hub is listening');
  await Promise.all([fleet.judgeForever(), renewJudgingMark(controlPlane, runtime)]);
}
