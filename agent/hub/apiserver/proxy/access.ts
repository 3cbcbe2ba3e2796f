/** A request in one cluster needs the user's fleet rights, and must be within the member's ceiling. */
import { Readable } from 'node:stream';
import * as z from 'zod';
import { bounded, readJsonBody } from '../../../../shared/base/byte-streams.ts';
import { type ErrorCode, FedError, hasCode } from '../../../../shared/base/errors.ts';
import { builtIn, resourcePath } from '../../../../shared/kube/objects.ts';
import type { Attributes, RequestInfo } from '../../../../shared/kube/request-info.ts';
import { succeeded } from '../../../../shared/kube/transport.ts';
import type { Member } from '../../../../shared/member/member.ts';
import { parseMessage } from '../../../../shared/tunnel/messages.ts';
import { accessOf } from '../auth/rbac.ts';
import type { ProxyCall } from '../query/request.ts';
import type { AccessReviewer, Decision } from './self-review.ts';

export async function authorize({ rights }: ProxyCall, name: string, info: RequestInfo): Promise<void> {
  if (info.type === 'resource') {
    const access = accessOf(info);
    if (!(await rights.allows(name, access)))
      throw inCluster(name, 'Forbidden', rights.refusal(name, access));
  } else if (!['get', 'head'].includes(info.verb) || !isOpenPath(info.path)) {
    const why = 'beside resources, the hub serves only reads of discovery, /openapi, /version and health';
    throw inCluster(name, 'Forbidden', why);
  } else if (!(await rights.maySee(name))) {
    throw new FedError('Forbidden', rights.visibilityRefusal(name));
  }
}

/** Answers `kubectl auth can-i` as a real request would end, so it asks the member too. */
export function clusterReviewer(call: ProxyCall, cluster: string): AccessReviewer {
  const { rights, registry, signal } = call;
  async function resource(attempt: Attributes): Promise<Decision> {
    const access = accessOf(attempt);
    if (!(await rights.allows(cluster, access)))
      return { allowed: false, reason: rights.refusal(cluster, access) };
    const member = registry.entries.get(cluster)?.member;
    if (!member) return { allowed: false, reason: `no cluster named "${cluster}" has joined` };
    try {
      if (await withinCeiling(call.metered(member), attempt, signal)) return { allowed: true };
      return { allowed: false, reason: `cluster "${cluster}" does not let the fleet do this` };
    } catch (cause) {
      // Neither answer is known to be true, and a "no" would make k9s report missing rights in place of the outage.
      const message = `cluster "${cluster}" could not be asked for its own limits: ${FedError.from(cause).message}`;
      throw new FedError(codeForClient(cause), message, { cause });
    }
  }
  return { resource, path: async (path) => isOpenPath(path) && (await rights.maySee(cluster)) };
}

/** Whoever may see a cluster may read these non-resource paths: discovery, schemas, version and health. */
function isOpenPath(path: string): boolean {
  return /^\/(api(\/[^/]+)?|apis(\/[^/]+){0,2}|version|(openapi|healthz|livez|readyz)(\/.+)?)?$/.test(path);
}

const answerSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

export async function withinCeiling(
  member: Member,
  attempt: Attributes,
  signal: AbortSignal,
): Promise<boolean> {
  const { verb, group, resource, subresource, namespace, name } = attempt;
  const review = { spec: { resourceAttributes: { verb, group, resource, subresource, namespace, name } } };
  const answer = await member.request(
    {
      method: 'POST',
      path: resourcePath(builtIn.selfSubjectAccessReviews),
      headers: { 'content-type': 'application/json', accept: 'application/json' },
      body: Readable.from([Buffer.from(JSON.stringify(review))]),
    },
    signal,
  );
  const { body } = await succeeded({ ...answer, body: bounded(answer.body) });
  return parseMessage(answerSchema, await readJsonBody(body)).status.allowed;
}

/** A member's 401 would tell the user that their own login is bad, and its 404 that the object is absent. */
export function codeForClient(cause: unknown): ErrorCode {
  return hasCode(cause, 'Unauthorized', 'NotFound') ? 'Unavailable' : FedError.from(cause).code;
}

export function inCluster(name: string, code: ErrorCode, message: string): FedError {
  return new FedError(code, `cluster "${name}": ${message}`);
}
