/**
 * Warns somebody who writes to a copy through its cluster's context that the hub will undo it. It reads the stored
 * status and the member, so any replica can answer. When it cannot tell, it says nothing, and the write goes on.
 */
import {
  isFrozen,
  isPaused,
  type Manifest,
  type Placement,
  placementLabel,
} from '../../../../shared/api/placement.ts';
import { findCondition } from '../../../../shared/kube/objects.ts';
import type { ResourceInfo } from '../../../../shared/kube/request-info.ts';
import type { Attribution } from '../../../../shared/member/attribution.ts';
import { keepLiveReplicas } from '../../../../shared/placement/apply.ts';
import { marksOf } from '../../../../shared/placement/render.ts';
import { groupOf, keyOf, runsOnce } from '../../../../shared/placement/workloads.ts';
import type { NamespacePlacements } from './controller.ts';
import type { MemberClient } from './member-client.ts';

/** Only the bodies of a deletion and of a scaling are read, and those are far smaller. */
const maxBodyBytes = 4 << 10;
/** Keeps the headers under the 4 KiB that many proxies allow. */
const maxWarnings = 8;

interface Touched {
  placement: Placement;
  manifest: Manifest;
}

export interface CopyWrite {
  /** Passes the request's body on, and remembers how it begins. */
  observe(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array>;
  /** Call it once the member has accepted the request. */
  warnings(): Promise<string[]>;
}

/** Call it before the request is sent, since a deleted object no longer shows whose it was. */
export async function findCopyWrite(
  lookUp: (namespace: string) => NamespacePlacements | undefined,
  info: ResourceInfo,
  parameters: URLSearchParams,
  attribution: Attribution,
): Promise<CopyWrite | undefined> {
  const { verb, subresource } = info;
  const isWrite = ['update', 'patch', 'delete', 'deletecollection'].includes(verb);
  if (!isWrite || (subresource ?? 'scale') !== 'scale' || parameters.has('dryRun')) return undefined;
  const placed = lookUp(info.namespace ?? '');
  const touched = placed ? await findTouched(placed, info, parameters, attribution).catch(() => []) : [];
  const [first] = touched;
  if (!placed || !first) return undefined;
  let head = '';
  return {
    async *observe(body) {
      for await (const chunk of body) {
        head += String.fromCharCode(...chunk.subarray(0, maxBodyBytes - head.length));
        yield chunk;
      }
    },
    async warnings() {
      const isDeletion = verb.startsWith('delete');
      // A deletion has its options in the body.
      if (isDeletion && /"dryRun":\s*\[\s*"/.test(head)) return [];
      if (subresource && !(await resetsReplicas(first, head, placed.client, attribution).catch(() => false)))
        return [];
      const edit = subresource ? 'this scaling' : 'any change to the fields that it sets';
      const change = isDeletion ? 'this deletion' : edit;
      const lines = touched.map(({ placement: { metadata }, manifest }) => {
        const what = verb === 'deletecollection' ? `${manifest.kind} objects here` : keyOf(manifest);
        const pause = `kubectl fed pause ${metadata.name} -n ${metadata.namespace}`;
        return `Placement ${metadata.name} manages ${what}, so ${change} will be undone; to stop that, run: ${pause}`;
      });
      return [...new Set(lines)].slice(0, maxWarnings);
    },
  };
}

async function resetsReplicas(
  touched: Touched,
  body: string,
  client: MemberClient,
  attribution: Attribution,
): Promise<boolean> {
  const { manifest, placement } = touched;
  const { metadata, spec, status } = placement;
  const key = keyOf(manifest);
  const share = status?.clusters?.find(({ name }) => name === client.entry.name);
  const divided =
    spec.replicas?.mode === 'Divided' ? (share?.holding?.[key] ?? share?.workloads[key]) : undefined;
  const wanted = divided ?? manifest.spec?.replicas;
  // A count that cannot be read, as in protobuf, is taken to be a new one.
  const asked = Number(/"replicas":\s*(\d+)/.exec(body)?.[1] ?? Number(wanted ?? 1) + 1);
  const ours = { ...manifest, spec: { ...manifest.spec, replicas: wanted } };
  const listAutoscalers = (): Promise<Manifest[]> =>
    client.listAutoscalers(metadata.namespace ?? '', attribution);
  const object = await keepLiveReplicas(ours, asked, spec.manifests, listAutoscalers);
  return (object.spec?.replicas ?? asked) !== asked;
}

/** The member is asked, since only it knows what a selector matches, and whether an object of that name is a copy. */
async function findTouched(
  { client, placements }: NamespacePlacements,
  { group, version, resource, namespace = '', name }: ResourceInfo,
  parameters: URLSearchParams,
  attribution: Attribution,
): Promise<Touched[]> {
  const candidates = placements
    .filter((placement) => repairsIn(placement, client))
    .flatMap((placement) => placement.spec.manifests.map((manifest) => ({ placement, manifest })))
    .filter(({ manifest }) => groupOf(manifest) === group && !runsOnce(manifest))
    .filter(({ manifest }) => name === undefined || manifest.metadata.name === name);
  if (candidates.length === 0) return [];

  const selection =
    name === undefined
      ? {
          labelSelector: [parameters.get('labelSelector'), placementLabel].filter(Boolean).join(),
          fieldSelector: parameters.get('fieldSelector') ?? '',
        }
      : { fieldSelector: `metadata.name=${name}` };
  const type = { group, version, plural: resource, namespaced: true };
  const { items } = await client.resource<Manifest>(type, namespace, attribution).list(selection);
  const owners = new Map(items.map((object) => [keyOf(object), marksOf(object).owner]));
  return candidates.filter(
    ({ placement, manifest }) => owners.get(keyOf(manifest)) === placement.metadata.uid,
  );
}

function repairsIn(placement: Placement, { entry }: MemberClient): boolean {
  const { metadata, status } = placement;
  const bound = status?.clusters?.find(({ uid }) => uid === entry.object.metadata.uid);
  const scheduled = findCondition(placement, 'Scheduled');
  const isHalted = isPaused(placement) || isFrozen(scheduled?.reason) || metadata.deletionTimestamp;
  return bound !== undefined && bound.newerRevision === undefined && !isHalted;
}
