import type { V1PodTemplateSpec } from '@kubernetes/client-node';
import { parseAllDocuments, stringify } from 'yaml';
import { clusterProfileType } from '../../../shared/api/cluster-profile.ts';
import { agent, fieldManager } from '../../../shared/api/names.ts';
import { FedError, ignoreNotFound } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { findBuiltIn, type KubeObject, type PolicyRule, type Wire } from '../../../shared/kube/objects.ts';
import type { ResourceClient } from '../../../shared/kube/resource-client.ts';
import { encodeSecret } from '../../../shared/kube/secrets.ts';

/** An object to apply or print. Only the fields that the set-up commands change are typed. */
export interface SetupObject<Spec = unknown> extends KubeObject {
  apiVersion: string;
  kind: string;
  spec?: Spec;
  data?: Record<string, string>;
  rules?: PolicyRule[];
}

export interface Workload extends SetupObject {
  spec: { template: Required<Wire<V1PodTemplateSpec>> };
}

export const readVerbs = ['get', 'list', 'watch'];

/** Every object of a member's manifest has this label. */
export const agentLabel = { key: 'app.kubernetes.io/name', value: 'fed-agent' } as const;
/** Every object of the hub's manifest has this label. */
export const hubLabel = { key: agentLabel.key, value: 'fed-hub' } as const;

export function parseManifests(text: string): SetupObject[] {
  return parseAllDocuments(text).map((document) => document.toJS() as SetupObject);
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

export function settingsData(settings: object): Record<string, string> {
  const entries = Object.entries(settings) as [string, string | undefined][];
  const set = entries.filter((entry): entry is [string, string] => Boolean(entry[1]));
  return Object.fromEntries(set.sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function agentSecret(name: string, data: Record<string, string>): SetupObject {
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name, namespace: agent.namespace, labels: { [agentLabel.key]: agentLabel.value } },
    data: encodeSecret(data),
  };
}

/** These commands are for the user to run in a member. They delete what `join` installed, and no workload. */
export const removeAgentCommands = [
  `clusterrolebindings,clusterroles,rolebindings -A -l ${agentLabel.key}=${agentLabel.value}`,
  `namespace ${agent.namespace}`,
].map((target) => `  kubectl --context MEMBER delete ${target}`);

export function describeObject({ kind, metadata: { namespace, name } }: SetupObject): string {
  return `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}

/** Server-side apply, in order. Fields that only others set, such as the hub's `caBundle`, stay as they are. */
export async function applyAll(client: ApiClient, manifests: SetupObject[], dryRun?: 'All'): Promise<void> {
  const options = { fieldManager, force: true, fieldValidation: 'Strict', dryRun } as const;
  for (const manifest of manifests) {
    const what = `apply ${manifest.kind} ${manifest.metadata.name} at ${client.connection.server.host}`;
    const write = resourceOf(client, manifest).apply(manifest, options);
    await explainWrite(what, 'it is safe to repeat this', write);
  }
}

export function findStored(client: ApiClient, manifest: SetupObject): Promise<SetupObject | undefined> {
  return resourceOf(client, manifest).find(manifest.metadata.name);
}

export async function deleteIfPresent(client: ApiClient, manifest: SetupObject): Promise<void> {
  await ignoreNotFound(resourceOf(client, manifest).delete(manifest.metadata.name));
}

export async function explainWrite<T>(what: string, advice: string, write: Promise<T>): Promise<T> {
  try {
    return await write;
  } catch (cause) {
    const { code, message } = FedError.from(cause);
    const next = code === 'Forbidden' ? "run this as that cluster's administrator" : advice;
    throw new FedError(code, `cannot ${what}: ${message}; ${next}`, { cause });
  }
}

function resourceOf(client: ApiClient, manifest: SetupObject): ResourceClient {
  const type = manifest.kind === clusterProfileType.kind ? clusterProfileType : findBuiltIn(manifest);
  if (!type) throw new FedError('Internal', `the resource of ${describeObject(manifest)} is unknown`);
  return client.resource<KubeObject>(type, manifest.metadata.namespace);
}
