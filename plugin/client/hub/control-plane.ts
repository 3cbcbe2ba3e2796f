import { apiServiceName, pluginPath, queryPath } from '../../../shared/api/endpoints.ts';
import { hub } from '../../../shared/api/names.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError, hasCode, ignoring, networkCodes } from '../../../shared/base/errors.ts';
import { Scope, systemClock } from '../../../shared/base/runtime.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import { resolveContext, type ResolvedContext } from '../../../shared/kube/kubeconfig/context.ts';
import { loadKubeconfig } from '../../../shared/kube/kubeconfig/load.ts';
import type { Status } from '../../../shared/kube/objects.ts';
import type { ApiRequest } from '../../../shared/kube/transport.ts';
import type { Flags } from '../../cli/command.ts';
import { readConnectionFlags } from '../../cli/input.ts';
import { routeOf } from '../fleet/printed-context.ts';
import { isPlaneStarting } from './any-replica.ts';
import { HubTransport } from './transport.ts';

/** The cluster that runs the hub. Hold it with `await using`, which closes its connections. */
export interface ControlPlane extends AsyncDisposable {
  client: ApiClient;
  context: string;
  entries: ResolvedContext['entries'];
  namespace: string;
  /** How long it may stay silent. */
  timeoutMs: number;
}

/**
 * This many refusals in a row end a watch or a wait. An expired token is renewed after the first, and an API server
 * that is starting refuses everybody, and serves no custom resources, for a moment.
 */
export const maxRefusals = 4;

/** Whether a poll of the list of clusters was refused, as opposed to left unanswered. */
export function isListRefusal(cause: unknown): boolean {
  return hasCode(cause, 'Unauthorized', 'Forbidden', 'LoginFailed', 'NotFound', 'Usage');
}

export async function openControlPlane(flags: Flags): Promise<ControlPlane> {
  const { timeoutMs } = readConnectionFlags(flags);
  const context = flags.context || process.env.KUBECTL_FED_CONTEXT || undefined;
  const resolved = resolveContext(await loadKubeconfig(flags.kubeconfig), { ...flags, context });
  const client = new ApiClient({ ...resolved.connection, server: serverOf(resolved) }, timeoutMs);
  return {
    client,
    context: resolved.name,
    entries: resolved.entries,
    namespace: flags.namespace ?? resolved.namespace,
    timeoutMs,
    [Symbol.asyncDispose]: () => client.close(),
  };
}

/**
 * A context that `kubectl fed kubeconfig` printed leads through the control plane. A fleet context stands for it.
 * A cluster's context does not, or a command that seems to be for one cluster would read or change the whole fleet.
 */
function serverOf({ name, connection: { server } }: ResolvedContext): URL {
  const { controlPlane, cluster } = routeOf(server.href) ?? {};
  if (!cluster) return controlPlane ? new URL(controlPlane) : server;
  throw new FedError(
    'BadConfig',
    `context "${name}" leads to the cluster ${cluster} alone, and not to the fleet; add --context fleet or set KUBECTL_FED_CONTEXT=fleet, and choose clusters with --clusters ${cluster}`,
  );
}

export async function askHub<T>(plane: ControlPlane, path: string, query?: ApiRequest['query']): Promise<T> {
  try {
    return await new HubTransport(plane).json<T>({ path: pluginPath + path, query });
  } catch (error) {
    throw await explainFailure(plane, error);
  }
}

/** The user has waited once already, and an API server that is up answers at once. */
const secondRequestMs = 3000;

const chooseContext = 'choose another context with --context or KUBECTL_FED_CONTEXT';

const checkHub = `kubectl get apiservice ${apiServiceName}, and kubectl get pods -n ${hub.namespace}`;

const goDirect = "to read your kubeconfig's clusters with no hub, use --contexts '*'";

function hubDown(cause: string): FedError {
  return new FedError('HubDown', `the hub is down (${cause}); check it with: ${checkHub}; ${goDirect}`);
}

/**
 * Names the hop at which a request to the hub failed, and the next step. The control plane and the hub answer
 * on one connection and with the same statuses, so where those leave doubt a second request settles it.
 */
export async function explainFailure(plane: ControlPlane, failure: unknown): Promise<FedError> {
  const error = FedError.from(failure);
  const { code, message, cause } = error;
  const where = `context "${plane.context}"`;
  const loginRefused = (why: string): FedError =>
    new FedError('Unauthorized', `${where} refused the login (${why}); log in again, or ${chooseContext}`);
  const reworded = (why: string, next: string): FedError =>
    new FedError(code, `${why} (${message}); ${next}`);

  if (code === 'Unauthorized') return loginRefused(message);
  if (code === 'BadRequest') return new FedError('Usage', message);
  if (isPlaneStarting(error)) {
    const next = `try again in a few seconds; ${goDirect}`;
    return reworded(`the control plane of ${where} is still starting`, next);
  }
  if (code === 'Unavailable') return hubDown(message);
  if (hasCode(failure, 'Timeout', 'ConnectionLost') && (await statusOf(plane, '/version')) !== undefined) {
    if (code === 'Timeout') return hubDown(`no answer in ${formatSeconds(plane.timeoutMs)}`);
    return new FedError(code, `the hub's answer was cut; try again, or check the hub with: ${checkHub}`);
  }
  if (code === 'APIError') {
    return reworded('the hub could not answer', `try again, or check it with: ${checkHub}`);
  }
  if (hasCode(error, 'Timeout', ...networkCodes)) {
    const next = `check the network and the kubeconfig, or ${chooseContext}; ${goDirect}`;
    return reworded(`the control plane of ${where} is unreachable`, next);
  }

  const isAggregatorRefusal = (cause as Status | undefined)?.details?.kind === 'fleets';
  if (code === 'NotFound' || (code === 'Forbidden' && isAggregatorRefusal)) {
    // Whoever is logged in may read discovery.
    const discovery = await statusOf(plane, queryPath);
    if (discovery === 404) {
      const next = `install one with kubectl fed init, or ${chooseContext}`;
      return new FedError('HubNotInstalled', `no hub is installed in ${where}; ${next}; ${goDirect}`);
    }
    if (discovery === 403) return loginRefused('it saw no credentials');
    if (code === 'Forbidden') {
      const next = 'an administrator can allow it with: kubectl fed grant --user NAME';
      return reworded('you may not query the fleet', next);
    }
  }
  return error;
}

async function statusOf({ client, timeoutMs }: ControlPlane, path: string): Promise<number | undefined> {
  using scope = new Scope().setDeadline(systemClock, Math.min(timeoutMs, secondRequestMs), () => 'no answer');
  const request = client.request({ path, signal: scope.signal });
  return (await request.catch(ignoring('Timeout', ...networkCodes)))?.status;
}
