import { parseAllDocuments, stringify } from 'yaml';
import { agent, fieldManager } from '../../../shared/api/names.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import { encodeSecret } from '../../../shared/kube/secrets.ts';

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

/** For the user to run in a member. They delete what `join` installed, and no workload. */
export const removeAgentCommands = [
  `clusterrolebindings,clusterroles,rolebindings -A -l ${agentLabel.key}=${agentLabel.value}`,
  `namespace ${agent.namespace}`,
].map((target) => `  kubectl --context MEMBER delete ${target}`);

/** Holds for the kinds in manifests/, whose plurals are all regular. */
export function pathOf({ apiVersion, kind, metadata: { namespace, name } }: Manifest): string {
  const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  const plural = `${kind.toLowerCase().replace(/y$/, 'ie')}s`;
  return `${root}${namespace ? `/namespaces/${namespace}` : ''}/${plural}/${name}`;
}

/** Server-side apply, in order. Fields that only others set, such as the hub's `caBundle`, stay as they are. */
export async function applyAll(client: ApiClient, manifests: Manifest[], dryRun?: 'All'): Promise<void> {
  for (const manifest of manifests) {
    try {
      await client.json({
        method: 'PATCH',
        path: pathOf(manifest),
        query: { fieldManager, force: true, fieldValidation: 'Strict', dryRun },
        headers: { 'content-type': 'application/apply-patch+yaml' },
        body: manifest,
      });
    } catch (cause) {
      const { code, message } = FedError.from(cause);
      const next =
        code === 'Forbidden' ? "run this as that cluster's administrator" : 'it is safe to repeat this';
      const what = `${manifest.kind} ${manifest.metadata.name} at ${client.connection.server.host}`;
      throw new FedError(code, `cannot apply ${what}: ${message}; ${next}`, { cause });
    }
  }
}

/** A null in the patch removes that field. */
export async function mergePatch(client: ApiClient, path: string, patch: object): Promise<void> {
  const headers = { 'content-type': 'application/merge-patch+json' };
  await client.json({ method: 'PATCH', path, query: { fieldManager }, headers, body: patch });
}

export async function deleteIfPresent(client: ApiClient, path: string): Promise<void> {
  try {
    await client.json({ method: 'DELETE', path });
  } catch (error) {
    if (!hasCode(error, 'NotFound')) throw error;
  }
}

export function describeObject({ kind, metadata: { namespace, name } }: Manifest): string {
  return `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}
