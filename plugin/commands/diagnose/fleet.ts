/** `diagnose` through the hub. The plugin checks each hop as far as the hub, and the hub checks the rest. */
import { text } from 'node:stream/consumers';
import type { Check, CheckKey } from '../../../shared/api/checks.ts';
import { apiServiceName, pluginPath, queryPath } from '../../../shared/api/endpoints.ts';
import { FedError, hasCode, ignoring } from '../../../shared/base/errors.ts';
import { Scope, systemClock } from '../../../shared/base/runtime.ts';
import { version } from '../../../shared/base/version.ts';
import {
  type CheckOptions,
  failed,
  failedWith,
  runCheck,
  skipped,
  warned,
} from '../../../shared/diagnose/checks.ts';
import { type FleetDiagnosis, hubAnswerMs, isFailure } from '../../../shared/diagnose/diagnosis.ts';
import type { Selection } from '../../../shared/fleet/query.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn, findCondition } from '../../../shared/kube/objects.ts';
import { isPlaneStarting } from '../../client/hub/any-replica.ts';
import { type ControlPlane, openControlPlane } from '../../client/hub/control-plane.ts';
import { HubTransport } from '../../client/hub/transport.ts';
import type { DiagnoseFlags } from './command.ts';

const stepTimeoutMs = 5000;

const subjects = {
  plane: { id: 'control-plane', hop: 'control-plane' },
  login: { id: 'login', hop: 'you' },
  service: { id: 'api-service', hop: 'hub' },
  hub: { id: 'hub', hop: 'hub' },
} as const satisfies Record<string, CheckKey>;

/** If the hub could not be asked, the entries are the user's patterns, and all have the checks of the way to it. */
export type Diagnoses = FleetDiagnosis & { isUnreached?: boolean };

export async function diagnoseFleet(flags: DiagnoseFlags, selection: Selection): Promise<Diagnoses> {
  await using plane = await openControlPlane(flags);
  const way = await checkWayToHub(plane, flags.requestTimeout !== undefined);
  if (way.some(isFailure)) return unreached(selection, way);
  try {
    const { clusters, hidden } = await askForDiagnosis(plane, selection);
    for (const { checks } of clusters) checks.unshift(...way);
    return { clusters, hidden };
  } catch (error) {
    if (hasCode(error, 'BadRequest')) throw new FedError('Usage', error.message);
    // These are about the clusters that were named, not about the way to them.
    if (hasCode(error, 'Forbidden', 'NotFound')) throw error;
    const checks = way.map((check) => (check.id === 'hub' ? hubFailure(error) : check));
    return unreached(selection, checks);
  }
}

async function askForDiagnosis(
  { client, timeoutMs }: ControlPlane,
  selection: Selection,
): Promise<FleetDiagnosis> {
  // A 0.1.0 hub sends nothing while it waits for broken clusters, so this request needs a longer timeout.
  const hub = new HubTransport({ client, timeoutMs: Math.max(timeoutMs, hubAnswerMs) });
  const query = { selection: JSON.stringify(selection) };
  return await hub.json({ path: `${pluginPath}/diagnose`, query });
}

/** Only the hub knows which clusters a pattern stands for. The list is never empty, so scripts see the failure. */
function unreached({ include = ['*'] }: Selection, checks: Check[]): Diagnoses {
  return {
    clusters: include.map((name) => ({ name, state: 'Unknown', checks })),
    hidden: 0,
    isUnreached: true,
  };
}

export async function checkWayToHub(plane: ControlPlane, hasOwnTimeout: boolean): Promise<Check[]> {
  const { client } = plane;
  const { host } = client.connection.server;
  using scope = new Scope();
  const timeoutMs = hasOwnTimeout ? plane.timeoutMs : stepTimeoutMs;
  const options: CheckOptions = { clock: systemClock, timeoutMs, signal: scope.signal };
  const steps: [CheckKey, awaited: string, work: (signal: AbortSignal) => Promise<Check | string>][] = [
    [subjects.plane, `a request to ${host}`, (signal) => checkPlane(plane, signal)],
    [subjects.login, `a login at ${host}`, (signal) => checkLogin(client, signal)],
    [subjects.service, "a request for the hub's API", (signal) => checkApiService(plane, signal)],
    [subjects.hub, "a request for the hub's version", (signal) => checkHub(plane, signal)],
  ];
  try {
    // This has no deadline, as a login program may wait for a person.
    await client.connection.credentials();
  } catch (error) {
    return steps.map(([subject]) =>
      subject === subjects.login ? failedWith(subject, error) : skipped(subject, 'the login failed'),
    );
  }
  const checks: Check[] = [];
  for (const [subject, awaited, work] of steps) {
    checks.push(
      checks.some(isFailure)
        ? skipped(subject, 'an earlier check failed')
        : await runCheck(subject, awaited, options, work),
    );
  }
  return checks;
}

async function checkPlane({ client, context }: ControlPlane, signal: AbortSignal): Promise<Check | string> {
  const { host } = client.connection.server;
  const { status, body } = await client.request({ path: '/version', signal });
  await text(body);
  if (status < 500) return `${host}, of context "${context}", answers`;
  return failed(
    subjects.plane,
    status === 503 ? 'Unavailable' : 'APIError',
    `${host} answers HTTP ${status}`,
  );
}

async function checkLogin(client: ApiClient, signal: AbortSignal): Promise<Check | string> {
  try {
    // Whoever is logged in may read this, and nobody else.
    await client.json({ path: '/api', signal });
    return 'the control plane accepts your login';
  } catch (error) {
    if (hasCode(error, 'Unauthorized', 'Forbidden'))
      return failed(subjects.login, 'Unauthorized', `the login is refused: ${error.message}`);
    return failedWith({ ...subjects.login, hop: 'control-plane' }, error);
  }
}

async function checkApiService(plane: ControlPlane, signal: AbortSignal): Promise<Check | string> {
  const { client, context } = plane;
  try {
    await new HubTransport(plane).json({ path: queryPath, signal });
    return "the control plane serves the hub's API";
  } catch (error) {
    if (hasCode(error, 'NotFound'))
      return failed(subjects.service, 'HubNotInstalled', `no hub is installed in context "${context}"`);
    if (isPlaneStarting(error)) return failedWith({ ...subjects.service, hop: 'control-plane' }, error);
    if (!hasCode(error, 'Unavailable', 'APIError')) throw error;
    const why = (await unavailability(client, signal)) ?? error.message;
    return failed(subjects.service, 'HubDown', `the control plane cannot reach the hub: ${why}`);
  }
}

/** The aggregator's own explanation, if it has one yet and the user may read it. */
async function unavailability(client: ApiClient, signal: AbortSignal): Promise<string | undefined> {
  const reading = client.resource(builtIn.apiServices).find(apiServiceName, { signal });
  const available = findCondition(await reading.catch(ignoring('Forbidden')), 'Available');
  return available && available.status !== 'True' ? `${available.reason}: ${available.message}` : undefined;
}

async function checkHub(plane: ControlPlane, signal: AbortSignal): Promise<Check | string> {
  try {
    const hub = await new HubTransport(plane).json<{ version: string }>({
      path: `${pluginPath}/version`,
      signal,
    });
    if (hub.version === version) return `the hub answers, and is ${version} like the plugin`;
    return warned(subjects.hub, 'VersionSkew', `the hub is ${hub.version}, and the plugin ${version}`);
  } catch (error) {
    if (hasCode(error, 'Forbidden')) return failedWith({ ...subjects.hub, hop: 'you' }, error);
    return hubFailure(error);
  }
}

function hubFailure(error: unknown): Check {
  if (hasCode(error, 'Unavailable')) return failed(subjects.hub, 'HubDown', error.message);
  return failedWith(subjects.hub, error);
}
