/**
 * Whether any Kubernetes object is ready, evaluated from that object alone. It says `ready` only on evidence about
 * the current generation, and `unknown` when there is none either way. It never throws, whatever the object holds.
 */
import { escapeText } from '../base/escape-text.ts';
import {
  conditionOf,
  failed,
  groupKindOfLive,
  groupOfLive,
  inProgress,
  isBehind,
  isTrue,
  listAt,
  type LiveObject,
  notObserved,
  type Readiness,
  ready,
  textAt,
  unknown,
  valueAt,
  withCause,
} from './live-object.ts';
import { outcomeOf, workloadRules } from './workload-readiness.ts';

/** On any object: `applied`, or `condition=TYPE`. It replaces the kind's rule, but never hides a failure. */
export const readyAnnotation = 'kubectl-fed.dev/ready-when';

/** The limit, in characters, is low because a Placement's status holds one message per cluster. */
export const maxMessageLength = 240;

const applied = ready('Applied', 'it has nothing to wait for');
const orDeclare = `if that is expected, annotate it with ${readyAnnotation}=applied`;

/** `hasStatus` says whether the kind has a status subresource. It matters only for custom resources. */
export function readinessOf(object: LiveObject, { hasStatus }: { hasStatus?: boolean } = {}): Readiness {
  const readiness = evaluateReadiness(object, hasStatus);
  const text = escapeText(readiness.message.slice(0, maxMessageLength + 1));
  // A cut must not leave half of a surrogate pair.
  const cut = `${text.slice(0, maxMessageLength - 3).replace(/[\ud800-\udbff]$/, '')}...`;
  return { ...readiness, message: text.length > maxMessageLength ? cut : text };
}

function evaluateReadiness(object: LiveObject, hasStatus: boolean | undefined): Readiness {
  // A TTL deletes a Job as soon as it ends, and its outcome still stands.
  if (textAt(object.metadata, 'deletionTimestamp') && !outcomeOf(object))
    return inProgress('Terminating', 'it is being deleted');
  const own = byKind(object, hasStatus);
  const declared = valueAt(object.metadata, 'annotations', readyAnnotation);
  if (declared === undefined || own.state === 'failed') return own;
  if (declared === 'applied') return ready('Declared', 'it is declared ready once applied');
  const text = typeof declared === 'string' ? declared : '';
  const type = /^condition=([\w./-]+)$/.exec(text)?.[1];
  if (type) return byCondition(hasStatus === false ? withoutGeneration(object) : object, type);
  return unknown(
    'InvalidAnnotation',
    `${readyAnnotation} must be "applied" or "condition=TYPE", not "${text}"`,
  );
}

export const isValidReadyWhen = (value: string): boolean =>
  readinessOf({ metadata: { annotations: { [readyAnnotation]: value } } }).reason !== 'InvalidAnnotation';

/** Without a status subresource each write of the status raises the generation, so no report can match it. */
const withoutGeneration = ({ status }: LiveObject): LiveObject => ({ status });

function byKind(object: LiveObject, hasStatus: boolean | undefined): Readiness {
  const rule = rules.get(groupKindOfLive(object));
  if (rule) return rule(object);
  const apiGroup = groupOfLive(object);
  if (textAt(object, 'apiVersion') && builtInGroups.has(apiGroup)) return applied;
  if (apiGroup === gatewayGroup && textAt(object, 'kind').endsWith('Route')) return route(object);
  if (hasStatus === false) return byConvention(withoutGeneration(object)) ?? applied;
  const lack = object.status ? 'it has no Ready condition' : 'it has no status yet';
  return (
    byConvention(object) ??
    unknown(
      'NoReadyCondition',
      `${lack}; to say when it is ready, annotate it with ${readyAnnotation}=applied or condition=TYPE`,
    )
  );
}

/** The conditions that custom controllers commonly report. */
function byConvention(object: LiveObject): Readiness | undefined {
  const { status } = object;
  if (isBehind(object, status)) return notObserved;
  const reconciling = conditionOf(status, 'Reconciling');
  if (isTrue(reconciling)) return inProgress('Reconciling', withCause('it is being reconciled', reconciling));
  const stalled = conditionOf(status, 'Stalled');
  if (isTrue(stalled))
    return isBehind(object, stalled) ? notObserved : failed('Stalled', withCause('it has stalled', stalled));
  return conditionOf(status, 'Ready') ? byCondition(object, 'Ready') : undefined;
}

function byCondition(object: LiveObject, type: string, status = object.status): Readiness {
  const condition = conditionOf(status, type);
  if (!condition) return inProgress('NoCondition', `it has no ${type} condition yet`);
  if (isBehind(object, status) || isBehind(object, condition)) return notObserved;
  if (isTrue(condition)) return ready('ConditionTrue', `its ${type} condition is true`);
  return inProgress('ConditionNotTrue', withCause(`its ${type} condition is not true`, condition));
}

/** A Gateway API route has one set of conditions for each Gateway that it attaches to. */
function route(object: LiveObject): Readiness {
  const parents = listAt(object.status, 'parents');
  if (parents.length === 0) return unknown('NoParents', `no Gateway has reported on it; ${orDeclare}`);
  for (const parent of parents) {
    for (const type of conditionOf(parent, 'ResolvedRefs') ? ['Accepted', 'ResolvedRefs'] : ['Accepted']) {
      const readiness = byCondition(object, type, parent);
      if (readiness.state !== 'ready') return readiness;
    }
  }
  const wanted = listAt(object.spec, 'parentRefs').length;
  if (parents.length >= wanted) return ready('Accepted', 'its Gateways have accepted it');
  return inProgress('NoCondition', `${parents.length} of ${wanted} Gateways have accepted it`);
}

function service({ spec, status }: LiveObject): Readiness {
  if (textAt(spec, 'type') !== 'LoadBalancer') return applied;
  const addresses = [...listAt(status, 'loadBalancer', 'ingress'), ...listAt(spec, 'externalIPs')];
  if (addresses.length > 0) return ready('HasAddress', 'it has an address');
  return inProgress('NoAddress', `its load balancer has no address yet; ${orDeclare}`);
}

function claim({ metadata, status }: LiveObject): Readiness {
  const phase = textAt(status, 'phase');
  if (phase === 'Bound') return ready('Bound', 'it is bound');
  if (phase === 'Lost') return failed('Lost', 'its volume no longer exists');
  if (textAt(metadata, 'annotations', 'volume.kubernetes.io/storage-provisioner'))
    return inProgress('Provisioning', 'its volume is being provisioned');
  // A claim that waits for its first pod looks the same as one that nothing will ever bind.
  return unknown('NotBound', `it is not bound, and may be waiting for a pod to use it; ${orDeclare}`);
}

function volume({ status }: LiveObject): Readiness {
  const phase = textAt(status, 'phase');
  if (phase === 'Failed') return failed('Failed', withCause('it failed', status));
  if (phase === 'Available' || phase === 'Bound') return ready(phase, `it is ${phase.toLowerCase()}`);
  return inProgress('NotAvailable', 'it is neither available nor bound');
}

/** Missing metrics do not count, since they are normal while pods start and the workload runs without them. */
const autoscaler = (object: LiveObject): Readiness =>
  conditionOf(object.status, 'AbleToScale') ? byCondition(object, 'AbleToScale') : applied;

const gatewayGroup = 'gateway.networking.k8s.io';

const rules = new Map<string, (object: LiveObject) => Readiness>([
  ...workloadRules,
  ['Service.', service],
  ['PersistentVolumeClaim.', claim],
  ['PersistentVolume.', volume],
  ['Node.', (object) => byCondition(object, 'Ready')],
  ['HorizontalPodAutoscaler.autoscaling', autoscaler],
  ['CustomResourceDefinition.apiextensions.k8s.io', (object) => byCondition(object, 'Established')],
  ['APIService.apiregistration.k8s.io', (object) => byCondition(object, 'Available')],
  ['CertificateSigningRequest.certificates.k8s.io', (object) => byCondition(object, 'Approved')],
  [`Gateway.${gatewayGroup}`, (object) => byCondition(object, 'Programmed')],
  [`GatewayClass.${gatewayGroup}`, (object) => byCondition(object, 'Accepted')],
]);

/**
 * A kind in these groups that has no rule has nothing to wait for, even if it has a status. That includes an Ingress, which
 * some controllers serve without ever publishing an address.
 */
const builtInGroups = new Set([
  '',
  'apps',
  'autoscaling',
  'batch',
  'policy',
  ...[
    'admissionregistration',
    'certificates',
    'coordination',
    'discovery',
    'events',
    'flowcontrol.apiserver',
    'networking',
    'node',
    'rbac.authorization',
    'resource',
    'scheduling',
    'storage',
  ].map((name) => `${name}.k8s.io`),
]);
