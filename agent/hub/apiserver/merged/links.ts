/**
 * Some clients go from an object to those related to it, and know nothing of clusters. They get linked objects, whose
 * references are `NAME@CLUSTER` and whose selectors need a label that only that cluster's objects have. So the next
 * request, or a match in the client's own cache, stays in that cluster.
 *
 * Every other client gets the member's own references, since a script may compare them or use them in that cluster.
 */
import type { IncomingHttpHeaders } from 'node:http';
import { clusterAnnotation } from '../../../../shared/api/names.ts';
import type { KubeObject } from '../../../../shared/kube/objects.ts';
import type { ApiResource } from '../../../../shared/member/member.ts';
import { qualifiedName } from '../../../../shared/member/resolve-resource.ts';

/** No member's object has this label. The hub adds it to linked objects, and takes it out of selectors. */
export const clusterLabel = clusterAnnotation;

/** What joins a node's name to its cluster's. k9s opens a node only if that is a label value, which has no `@`. */
export interface Links {
  nodeSeparator: '@' | '_';
}

/** The last three are refused, but the refusal must name a pod of the right cluster. */
const linkedCommands = /^kubectl (describe|events|logs|attach|exec|port-forward)$/;

export function linksFor(headers: IncomingHttpHeaders): Links | undefined {
  // client-go starts the user agent with the name of the program's file.
  const [, program] = /^(?:kubectl-)?(k9s|stern)\b/.exec(headers['user-agent'] ?? '') ?? [];
  if (program === 'k9s') return { nodeSeparator: '_' };
  const isLinked = program !== undefined || linkedCommands.test(String(headers['kubectl-command']));
  return isLinked ? { nodeSeparator: '@' } : undefined;
}

/** Turns k9s's `NODE_CLUSTER` into `NODE@CLUSTER`. Neither part can hold `_`, and its other names have an `@`. */
export function standardName(name: string, links: Links | undefined): string {
  return links?.nodeSeparator === '_' ? name.replace(/^([^@_]+)_([^@_]+)$/, '$1@$2') : name;
}

/** The dotted paths at which a kind points to other objects. A path goes through every item of a list. */
interface Pointers {
  /** Names of objects that are not nodes. */
  names?: string[];
  nodeNames?: string[];
  /** Objects with a `kind` and a `name`. */
  references?: string[];
  /** Label selectors with `matchLabels`. */
  selectors?: string[];
  /** Plain sets of labels to select by. An empty one selects nothing, and stays empty. */
  labelSets?: string[];
}

const under = (prefix: string, paths: string[]): string[] => paths.map((path) => `${prefix}.${path}`);

const containerNames = [
  ...under('envFrom', ['configMapRef.name', 'secretRef.name']),
  ...under('env.valueFrom', ['configMapKeyRef.name', 'secretKeyRef.name']),
];
const podNames = [
  'serviceAccountName',
  'priorityClassName',
  'imagePullSecrets.name',
  ...under('volumes', ['persistentVolumeClaim.claimName', 'configMap.name', 'secret.secretName']),
  ...under('volumes.projected.sources', ['configMap.name', 'secret.name']),
  ...['containers', 'initContainers'].flatMap((list) => under(list, containerNames)),
];

/** stern finds a workload's pods by the labels of its template, and other clients by its selector. */
const workload = (spec: string): Pointers => ({
  names: under(`${spec}.template.spec`, podNames),
  selectors: [`${spec}.selector`],
  labelSets: [`${spec}.template.metadata.labels`],
});
const binding: Pointers = { references: ['roleRef', 'subjects'] };
const addresses = under('subsets', ['addresses', 'notReadyAddresses']);

const pointersByResource = new Map<string, Pointers>(
  Object.entries({
    pods: { names: under('spec', podNames), nodeNames: ['spec.nodeName', 'status.nominatedNodeName'] },
    'deployments.apps': workload('spec'),
    'replicasets.apps': workload('spec'),
    'statefulsets.apps': workload('spec'),
    'daemonsets.apps': workload('spec'),
    'jobs.batch': workload('spec'),
    'cronjobs.batch': { ...workload('spec.jobTemplate.spec'), references: ['status.active'] },
    replicationcontrollers: {
      names: under('spec.template.spec', podNames),
      labelSets: ['spec.selector', 'spec.template.metadata.labels'],
    },
    services: { labelSets: ['spec.selector'] },
    endpoints: { references: addresses.map((list) => `${list}.targetRef`) },
    'endpointslices.discovery.k8s.io': { references: ['endpoints.targetRef'] },
    'ingresses.networking.k8s.io': {
      names: under('spec', [
        'defaultBackend.service.name',
        'rules.http.paths.backend.service.name',
        'tls.secretName',
      ]),
    },
    'networkpolicies.networking.k8s.io': { selectors: ['spec.podSelector'] },
    'poddisruptionbudgets.policy': { selectors: ['spec.selector'] },
    'horizontalpodautoscalers.autoscaling': { references: ['spec.scaleTargetRef'] },
    persistentvolumeclaims: { names: ['spec.volumeName', 'spec.storageClassName'] },
    persistentvolumes: { names: ['spec.claimRef.name', 'spec.storageClassName'] },
    serviceaccounts: { names: ['secrets.name', 'imagePullSecrets.name'] },
    'rolebindings.rbac.authorization.k8s.io': binding,
    'clusterrolebindings.rbac.authorization.k8s.io': binding,
    events: { references: ['involvedObject', 'related'] },
    'events.events.k8s.io': { references: ['regarding', 'related'] },
  }),
);

/** Namespaces are merged, and users and groups are no objects. */
const unqualifiedKinds = new Set<unknown>(['Namespace', 'User', 'Group']);

type Fields = Record<string, unknown>;

/** Links an object that is still as the member sent it, in place, and names it for the fleet. */
export function link(object: KubeObject, resource: ApiResource, cluster: string, links: Links): void {
  const what = qualifiedName(resource);
  const pointers = pointersByResource.get(what) ?? {};
  const qualified = (name: unknown, isNode = false): unknown =>
    typeof name === 'string' && name !== '' ? name + (isNode ? links.nodeSeparator : '@') + cluster : name;
  const labelled = (labels: unknown): Fields => ({
    ...(isFields(labels) && labels),
    [clusterLabel]: cluster,
  });
  function update(paths: string[] | undefined, change: (value: unknown) => unknown): void {
    for (const path of paths ?? []) updateAt(object, path.split('.'), change);
  }

  update(['metadata.name'], (name) => qualified(name, what === 'nodes' || what === 'nodes.metrics.k8s.io'));
  object.metadata.labels = { ...object.metadata.labels, [clusterLabel]: cluster };
  update(pointers.names, qualified);
  update(pointers.nodeNames, (name) => qualified(name, true));
  update(['metadata.ownerReferences', ...(pointers.references ?? [])], (reference) =>
    isFields(reference) && !unqualifiedKinds.has(reference.kind)
      ? { ...reference, name: qualified(reference.name, reference.kind === 'Node') }
      : reference,
  );
  update(pointers.selectors, (selector) =>
    isFields(selector) ? { ...selector, matchLabels: labelled(selector.matchLabels) } : selector,
  );
  update(pointers.labelSets, (labels) =>
    isFields(labels) && Object.keys(labels).length > 0 ? labelled(labels) : labels,
  );
}

function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null;
}

/** Replaces what is at the path, and adds nothing where the object lacks it. */
function updateAt(value: unknown, path: string[], change: (value: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => updateAt(item, path, change));
  const [key, ...rest] = path;
  if (key === undefined) return change(value);
  if (isFields(value) && value[key] !== undefined) value[key] = updateAt(value[key], rest, change);
  return value;
}
