import { parseAllDocuments, stringify } from 'yaml';
import { encodeSecret, type KubeObject } from '../../shared/kube/objects.ts';
import { agent } from '../../shared/api/names.ts';

/** An object to apply or print. Only the fields that the set-up commands change are typed. */
export interface Manifest<Spec = unknown> extends KubeObject {
  apiVersion: string;
  kind: string;
  spec?: Spec;
  data?: Record<string, string>;
  rules?: PolicyRule[];
}

export interface PolicyRule {
  apiGroups: string[];
  resources: string[];
  resourceNames?: string[];
  verbs: string[];
}

/** A Deployment or a DaemonSet. */
export interface Workload extends Manifest {
  spec: {
    template: {
      metadata: { annotations?: Record<string, string> };
      spec: { containers: { image: string }[]; imagePullSecrets?: { name: string }[] };
    };
  };
}

export const readVerbs = ['get', 'list', 'watch'];

/** Every object of a member's manifest has this label. */
export const agentLabel = { key: 'app.kubernetes.io/name', value: 'fed-agent' } as const;
/** And every object of the hub's has this one. */
export const hubLabel = { key: agentLabel.key, value: 'fed-hub' } as const;

export function parseManifests(text: string): Manifest[] {
  return parseAllDocuments(text).map((document) => document.toJS() as Manifest);
}

export function formatManifests(manifests: object[]): string {
  // kubectl reads YAML 1.1, in which a bare `no` or `010` is no string.
  const options = { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 };
  return manifests.map((manifest) => `---\n${stringify(manifest, options)}`).join('');
}

export function withImage(workload: Workload, image: string): Workload {
  for (const container of workload.spec.template.spec.containers) container.image = image;
  return workload;
}

/** A ConfigMap's data, in a fixed order and without the settings that are unset. */
export function settingsData(settings: object): Record<string, string> {
  const entries = Object.entries(settings) as [string, string | undefined][];
  const set = entries.filter((entry): entry is [string, string] => Boolean(entry[1]));
  return Object.fromEntries(set.sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function agentSecret(name: string, data: Record<string, string>): Manifest {
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name, namespace: agent.namespace, labels: { [agentLabel.key]: agentLabel.value } },
    data: encodeSecret(data),
  };
}
