import { buffer } from 'node:stream/consumers';
import { bounded } from '../../../shared/base/bounded.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { sendJson } from '../links/responses.ts';
import { decodeReview, type ReviewSpec } from './decode-review.ts';
import { isOpenPath } from './open-paths.ts';
import type { ProxyCall } from './proxy-call.ts';
import { accessOf } from './rights.ts';
import { type Attempt, withinCeiling } from './within-ceiling.ts';

const selfReviewPath =
  /^\/apis\/(authorization\.k8s\.io\/v1\/selfsubject(access|rules)|authentication\.k8s\.io\/v1\/selfsubject)reviews$/;

interface Verdict {
  allowed: boolean;
  reason?: string;
  evaluationError?: string;
}

/** Answers `kubectl auth can-i` for one context. */
export interface Authorizer {
  resource(attempt: Attempt): Promise<Verdict>;
  /** Whether a GET of this non-resource path is served. */
  path(path: string): Promise<boolean>;
}

export function clusterAuthorizer(call: ProxyCall, cluster: string): Authorizer {
  return {
    resource: (attempt) => judgeCluster(call, attempt, cluster),
    path: async (path) => isOpenPath(path) && (await call.rights.maySee(cluster)),
  };
}

/** Whether the caller asks about themselves. A member would answer about the fleet's account instead. */
export function isSelfReview({ request, path }: ProxyCall): boolean {
  return request.method === 'POST' && selfReviewPath.test(path);
}

/** `kubectl auth can-i` and `auth whoami`. */
export async function answerSelfReview(call: ProxyCall, authorizer: Authorizer): Promise<void> {
  const { request, response, path, rights } = call;
  const body = await buffer(bounded(request));
  const send = (kind: string, fields: object): void =>
    sendJson(response, 201, { kind, apiVersion: `${path.split('/')[2]}/v1`, metadata: {}, ...fields });
  if (path.endsWith('/selfsubjectreviews')) {
    const { user: username, ...rest } = rights.caller;
    return send('SelfSubjectReview', { status: { userInfo: { username, ...rest } } });
  }
  if (path.endsWith('/selfsubjectrulesreviews')) {
    const evaluationError =
      'the hub cannot list fleet rights; ask for one with: kubectl auth can-i VERB RESOURCE';
    const status = { resourceRules: [], nonResourceRules: [], incomplete: true, evaluationError };
    return send('SelfSubjectRulesReview', { spec: {}, status });
  }
  const spec = decodeReview(body, request.headers['content-type']);
  send('SelfSubjectAccessReview', { spec, status: await judge(spec, authorizer) });
}

async function judge(spec: ReviewSpec, authorizer: Authorizer): Promise<Verdict> {
  const { resourceAttributes: asked, nonResourceAttributes: other } = spec;
  if (!asked) {
    if (!other)
      throw new FedError('BadRequest', 'the review has neither resourceAttributes nor nonResourceAttributes');
    return { allowed: other.verb === 'get' && (await authorizer.path(other.path)) };
  }
  const attempt = {
    ...asked,
    namespace: asked.namespace || undefined,
    subresource: asked.subresource || undefined,
  };
  return authorizer.resource(attempt);
}

async function judgeCluster(call: ProxyCall, attempt: Attempt, cluster: string): Promise<Verdict> {
  const { rights, fleet, signal } = call;
  const access = accessOf(attempt);
  if (!(await rights.allows(cluster, access)))
    return { allowed: false, reason: rights.refusal(cluster, access) };
  const member = fleet.entries.get(cluster)?.member;
  if (!member) return { allowed: false, reason: `no cluster named "${cluster}" has joined` };
  try {
    if (await withinCeiling(member, attempt, signal)) return { allowed: true };
    return { allowed: false, reason: `cluster "${cluster}" does not let the fleet do this` };
  } catch (cause) {
    // Neither answer is known to be true, and a "no" would make k9s report missing rights in place of the outage.
    const { code, message } = FedError.from(cause);
    const failure = `cluster "${cluster}" could not be asked for its own limits: ${message}`;
    throw new FedError(hasCode(cause, 'Unauthorized', 'NotFound') ? 'Unavailable' : code, failure, { cause });
  }
}
