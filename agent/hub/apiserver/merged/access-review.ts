import pLimit from 'p-limit';
import { processBudget } from '../../../../shared/base/budget.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { Scope } from '../../../../shared/base/runtime.ts';
import type { Attributes } from '../../../../shared/kube/request-info.ts';
import type { ApiResource, Member } from '../../../../shared/member/member.ts';
import { qualifiedName } from '../../../../shared/member/resolve-resource.ts';
import { accessOf } from '../auth/rbac.ts';
import { withinCeiling } from '../proxy/access.ts';
import type { Decision } from '../proxy/self-review.ts';
import { notJoined } from '../query/request.ts';
import { describeHidden, type Freshness, requiredFreshness } from './freshness.ts';
import { isLog, logNeedsCluster } from './logs.ts';
import { isNamespaces } from './namespaces.ts';
import { readLastKnown } from './pages.ts';
import { type MergedRequest, timeoutMs } from './request.ts';
import { splitName } from './subject.ts';

/** Usually the first answer decides, and k9s asks often, so a large fleet is not asked all at once. */
const concurrentReviews = 32;

/** Looking up any one name tells cheaply whether there are last-known rows. */
const probe = { namespace: 'default', name: 'any', table: false, detail: 'identity' } as const;

const no = (reason: string): Decision => ({ allowed: false, reason });

/** Decides whether a fleet context would answer this request now, given the user's rights and the members' ceilings. */
export async function reviewAccess(call: MergedRequest, asked: Attributes): Promise<Decision> {
  const { rights } = call;
  if (asked.subresource ? !isLog(asked) : !['get', 'list', 'watch'].includes(asked.verb))
    return no("the fleet context only gets, lists, watches and reads logs; use a cluster's own context");
  const { name, cluster } = asked.name ? splitName(asked.name) : { name: undefined, cluster: undefined };
  if (isLog(asked) && name !== undefined && cluster === undefined) return no(logNeedsCluster(name));
  const what = qualifiedName({ plural: asked.resource, group: asked.group });
  if (cluster && isNamespaces({ plural: asked.resource, group: asked.group }))
    return no('Namespaces are merged and keep their names; leave out the @CLUSTER');
  const selected = [...call.clusters().values()]
    .map(({ member }) => member)
    .filter((member) => (cluster ?? member.name) === member.name);
  const resourceIn = ({ knownCatalogue }: Member): ApiResource | undefined =>
    knownCatalogue?.resources.find((resource) => qualifiedName(resource) === what);
  // kubectl sends its default namespace with every question, but a read of such a resource has none.
  const isClusterScoped = selected.some((member) => resourceIn(member)?.namespaced === false);
  const attempt = { ...asked, name, namespace: isClusterScoped ? undefined : asked.namespace };
  const access = accessOf(attempt);

  const allowed = await Promise.all(selected.map((member) => rights.allows(member.name, access)));
  const visible = selected.filter((_, index) => allowed[index]);
  if (visible.length === 0) {
    if (selected.length > 0 || !(await rights.allows(cluster ?? '', access)))
      return no(rights.refusal('', access));
    return no(cluster ? notJoined(cluster) : 'no cluster has joined the fleet');
  }
  call.warn(describeHidden(selected.length - visible.length));

  const freshness = requiredFreshness(call.context, { name, cluster }, true);
  // Only a live watch fails for one cluster. Any other goes on with the rest.
  const needsAll = asked.verb === 'watch' ? freshness.isLive : freshness.isWhole;
  // A cluster that lacks the resource has no items to refuse, but it must be up to say so.
  const mayServe = (member: Member): boolean =>
    what.includes('*') || !member.knownCatalogue || resourceIn(member) !== undefined;
  if (!visible.some(mayServe)) return no(`no cluster is known to serve ${what}`);
  const members = visible.filter((member) => mayServe(member) || (needsAll && member.outage));

  using scope = new Scope(call.signal);
  const scoped = { ...call, signal: scope.signal };
  let decisive: Decision | undefined;
  const decisions = await pLimit(concurrentReviews).map(members, async (member) => {
    if (decisive) return decisive;
    const decision = await reviewIn(member, resourceIn(member), attempt, freshness, scoped);
    if (decision.allowed !== needsAll) {
      decisive ??= decision;
      scope.abort();
    }
    return decision;
  });
  return decisive ?? decisions[0] ?? no(`no cluster is known to serve ${what}`);
}

async function reviewIn(
  member: Member,
  resource: ApiResource | undefined,
  attempt: Attributes,
  freshness: Freshness,
  { account, clock, signal }: MergedRequest,
): Promise<Decision> {
  using scope = new Scope(signal).setDeadline(clock, timeoutMs);
  try {
    if (member.outage) throw member.outage;
    if (await withinCeiling(member, attempt, scope.signal)) return { allowed: true };
    return no(`cluster "${member.name}" does not let the fleet do this`);
  } catch (error) {
    const unasked = no(`cluster "${member.name}" could not be asked: ${FedError.from(error).message}`);
    if (freshness.isLive || !resource || isLog(attempt)) return unasked;
    // The read would get last-known rows if there are any.
    using hold = processBudget.hold(account, signal);
    const rows = readLastKnown(member, { ...probe, resource }, { clock, signal }, hold);
    return (await rows.catch(() => undefined)) ? { allowed: true } : unasked;
  }
}
