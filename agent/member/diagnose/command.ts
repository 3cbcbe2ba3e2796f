import type { Check } from '../../../shared/api/checks.ts';
import { agent } from '../../../shared/api/names.ts';
import { hasCode } from '../../../shared/base/errors.ts';
import { toInertJson } from '../../../shared/base/escape-text.ts';
import { createLogger } from '../../../shared/base/logger.ts';
import { abortable, type Runtime, Scope, systemClock } from '../../../shared/base/runtime.ts';
import { failedWith, passed, skipped } from '../../../shared/diagnose/checks.ts';
import {
  type ClusterDiagnosis,
  inOrder,
  isFailure,
  renderDiagnosis,
} from '../../../shared/diagnose/diagnosis.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import { podConnection } from '../../../shared/kube/kubeconfig/context.ts';
import { readSecret } from '../../../shared/kube/secrets.ts';
import { timersFor } from '../../../shared/tunnel/timers.ts';
import { Identity } from '../connection/identity.ts';
import { trustedCa } from '../local/keyring.ts';
import { accessConnection, MemberApi } from '../local/member-api.ts';
import { generateKey, parseKey, readSettings } from '../local/settings.ts';
import { explainByToken } from './check-token.ts';
import { runAgentChecks } from './checks.ts';

const ownRequestTimeoutMs = 4000;
const checkFailedExitCode = 4;

type Findings = Pick<ClusterDiagnosis, 'name' | 'checks'>;

/** Runs `fed-agent diagnose`, and resolves with the exit code. It stores no key and sends no real heartbeat. */
export async function runDiagnose(
  flags: { kubeconfig?: string; output?: 'json' },
  stop: AbortSignal,
): Promise<number> {
  using scope = new Scope(stop);
  const runtime: Runtime = { clock: systemClock, log: createLogger(), signal: scope.signal };
  const own = new ApiClient(await podConnection(flags.kubeconfig), ownRequestTimeoutMs);
  scope.signal.addEventListener('abort', () => void own.close());
  const { name, checks } = await diagnose(own, runtime).catch(withoutSettings);
  stop.throwIfAborted();
  const cluster: ClusterDiagnosis = { name, state: 'Unknown', checks: inOrder(checks) };
  const lines = renderDiagnosis(cluster, ['hub', 'tunnel', 'agent', 'api-server']);
  process.stdout.write(`${flags.output ? toInertJson({ clusters: [cluster] }) : lines.join('\n')}\n`);
  return checks.some(isFailure) ? checkFailedExitCode : 0;
}

async function diagnose(own: ApiClient, runtime: Runtime): Promise<Findings> {
  const { clock, signal } = runtime;
  const [{ name, intervalMs, route: configured }, secret] = await Promise.all([
    readSettings(own),
    readSecret(own, agent.namespace, agent.keySecret),
  ]);
  const route = { ...configured, ca: trustedCa(configured.ca, secret ?? {}) };
  await using api = new MemberApi(accessConnection(own, clock), runtime);
  using reading = new Scope(signal).setDeadline(clock, ownRequestTimeoutMs, () => 'no answer');
  // The check of the API server makes the same read, and reports why it fails.
  const clusterUID = await abortable(api.clusterUID(), reading.signal).catch(() => undefined);
  // The hub would take the real key without a UID for an impostor's. Any key serves to test the route.
  const key = secret?.['key.pem'] && clusterUID ? parseKey(secret['key.pem']) : generateKey();
  const identity = new Identity(
    { sub: name, clusterUID: clusterUID ?? '', node: '', intervalMs },
    key,
    clock,
  );
  const timers = timersFor(intervalMs);
  const context = { ...runtime, deadlines: clock, api, own, identity, timers, route: () => route };
  const checks = await runAgentChecks(context, signal);

  const rejection = checks.find(({ id, reason }) => id === 'dial-auth' && reason === 'KeyRejected');
  const explained = rejection && clusterUID ? await explainByToken(context, rejection) : rejection;
  function explain(check: Check): Check {
    if (check.reason !== 'KeyRejected') return check;
    if (!clusterUID)
      return skipped(
        check,
        "the hub answers, but authenticating needs the cluster's UID from its API server",
      );
    if (!explained) return check;
    return check === rejection ? explained : skipped(check, 'the hub answers, and rejects the key');
  }
  const keyText = secret ? 'has its key' : 'has made no key yet';
  const settings = passed(
    { id: 'settings', hop: 'agent' },
    `the agent is set up as "${name}", and ${keyText}`,
  );
  return { name, checks: [settings, ...checks.map(explain)] };
}

/** The routes to the hub are among the settings, so nothing else can be checked without them. */
function withoutSettings(error: unknown): Findings {
  const hop = hasCode(error, 'BadConfig', 'Usage') ? 'agent' : 'api-server';
  return { name: 'this cluster', checks: [failedWith({ id: 'settings', hop }, error)] };
}
