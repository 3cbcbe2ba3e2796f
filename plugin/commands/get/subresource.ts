/**
 * `--subresource` finds the objects with a fleet read, and then asks each cluster's own API for their subresource. So
 * the hub checks the right to it, and no hub or agent can take the request for one about the object itself.
 */
import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { Scope, systemClock } from '../../../shared/base/runtime.ts';
import type { Answer, ClusterAnswer, Part } from '../../../shared/fleet/answer.ts';
import { missingCluster, timeoutScope } from '../../../shared/fleet/coverage.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { listAt, textAt } from '../../../shared/kube/live-object.ts';
import { groupVersionPath } from '../../../shared/kube/objects.ts';
import { succeeded } from '../../../shared/kube/transport.ts';
import { parseBody, toPage } from '../../../shared/member/decode.ts';
import { packPage } from '../../../shared/member/page.ts';
import { apiRequestFor } from '../../../shared/member/reader.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import { namesByPart } from '../../client/answer.ts';
import type { SelectedFleet } from '../../client/fleet/selected-fleet.ts';

/** Well below the number of requests that a hub lets one user have open. */
const maxOpen = 32;

export async function listSubresource(
  fleet: SelectedFleet,
  query: FleetQuery,
  subresource: string,
  onWaiting?: (clusters: string[]) => void,
): Promise<Answer> {
  const answer = await fleet.list({ ...query, table: false, detail: 'identity', maxStaleMs: 0 }, onWaiting);
  const names = namesByPart(answer);
  using life = new Scope();

  async function readPart(cluster: string, part: Part): Promise<Part> {
    const name = names.get(part);
    if (name === undefined) return part;
    const request = { ...query, resource: part.resource, name };
    const { path, ...rest } = apiRequestFor(request, {});
    using scope = timeoutScope(systemClock, query.timeoutMs, life.signal);
    try {
      const response = await fleet.get(cluster, {
        ...rest,
        path: `${path}/${subresource}`,
        signal: scope.signal,
      });
      const body = parseBody(await text((await succeeded(response)).body));
      return { ...part, pages: [await packPage(toPage(body, request))] };
    } catch (error) {
      scope.signal.throwIfAborted();
      // Rights are checked first, so a subresource that does not exist is often forbidden.
      const isAbsent = hasCode(error, 'Forbidden')
        ? await lacksSubresource(cluster, part, scope.signal).catch(() => false)
        : hasCode(error, 'NotFound');
      if (!isAbsent) throw error;
      const object = `${qualifiedName(part.resource)}/${name}`;
      throw new FedError(
        'BadRequest',
        `${object} has no subresource "${subresource}", or has just been deleted`,
      );
    }
  }

  async function lacksSubresource(
    cluster: string,
    { resource }: Part,
    signal: AbortSignal,
  ): Promise<boolean> {
    const response = await fleet.get(cluster, { path: groupVersionPath(resource), signal });
    const served = listAt(parseBody(await text((await succeeded(response)).body)), 'resources');
    const names = served.map((each) => textAt(each, 'name'));
    return names.includes(resource.plural) && !names.includes(`${resource.plural}/${subresource}`);
  }

  async function readCluster(cluster: ClusterAnswer): Promise<ClusterAnswer> {
    const { name } = cluster.coverage;
    try {
      const parts: Part[] = [];
      for (const part of cluster.parts) parts.push(await readPart(name, part));
      return { ...cluster, parts };
    } catch (error) {
      return { ...cluster, coverage: missingCluster(name, FedError.from(error)), parts: [] };
    }
  }
  return { ...answer, clusters: await pLimit(maxOpen).map(answer.clusters, readCluster) };
}
