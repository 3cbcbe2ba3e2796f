import { text } from 'node:stream/consumers';
import type { Hold } from '../base/budget.ts';
import { FedError, hasCode } from '../base/errors.ts';
import { type Runtime, sleep } from '../base/runtime.ts';
import type { ApiClient } from '../kube/client.ts';
import { resourcePath } from '../kube/objects.ts';
import { type ApiRequest, type ApiResponse, succeeded } from '../kube/transport.ts';
import type { Attribution } from './attribution.ts';
import type { ListRequest } from './member.ts';

/** A kept-alive connection may have just been closed, or be the only one that a firewall still spares. */
const connectTries = 5;
const connectRetryMs = 100;
/** Retries use only this share of the timeout, so that `Throttled` reaches the caller before its own deadline. */
const usableShare = 0.9;

export interface Reader extends Pick<Runtime, 'clock' | 'signal'> {
  api: ApiClient;
  /** How long the retries of one request may take. */
  timeoutMs: number;
  /** The share of the memory budget that a list's page is charged to. */
  hold?: Hold;
  attribution?: Attribution;
}

/** Retries after a 429 or a failure to connect, and resolves only with a successful answer. */
export async function getWithRetry(reader: Reader, request: ApiRequest): Promise<ApiResponse> {
  const { api, clock, timeoutMs, signal } = reader;
  const headers = { ...request.headers, ...reader.attribution };
  const giveUpAt = clock.now() + timeoutMs * usableShare;
  for (let failures = 0; ;) {
    let response: ApiResponse;
    try {
      response = await api.request({ ...request, headers, signal });
    } catch (error) {
      if (!hasCode(error, 'ConnectionLost', 'ConnectionRefused') || ++failures >= connectTries) throw error;
      await sleep(clock, connectRetryMs, signal);
      continue;
    }
    if (response.status !== 429) return succeeded(response);
    await text(response.body);
    const waitSeconds = Math.max(Number(response.headers['retry-after']) || 1, 1);
    if (clock.now() + waitSeconds * 1000 > giveUpAt) {
      throw new FedError(
        'Throttled',
        `its API server is shedding load (429) and asks to wait ${waitSeconds}s more`,
      );
    }
    await sleep(clock, waitSeconds * 1000, signal);
  }
}

/** `listQuery` applies only if no object is named. */
export function apiRequestFor(request: ListRequest, listQuery: ApiRequest['query']): ApiRequest {
  const { resource, namespace, name, table, detail, labelSelector, fieldSelector } = request;
  if (resource.namespaced && name !== undefined && namespace === undefined) {
    throw new FedError(
      'BadRequest',
      'a resource cannot be retrieved by name across all namespaces; use --field-selector metadata.name=NAME',
    );
  }
  const whole = detail === 'object' || detail === 'full';
  return {
    path: resourcePath(resource, { namespace, name }),
    query: {
      ...(name === undefined && { labelSelector, fieldSelector, ...listQuery }),
      ...(table && { includeObject: whole ? 'Object' : 'Metadata' }),
    },
    headers: table ? { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io,application/json' } : {},
  };
}

type Lookup = Pick<ListRequest, 'namespace' | 'labelSelector' | 'fieldSelector' | 'table'>;

/** Makes a list return only the member's version. Selecting an unused name costs the member one lookup in etcd. */
export function versionLookup(namespace = 'default'): Lookup {
  return {
    namespace,
    labelSelector: undefined,
    fieldSelector: 'metadata.name=kubectl-fed-no-such-name',
    table: false,
  };
}
