import pLimit from 'p-limit';
import { memberClustersPath, revokeFinalizer } from '../../shared/api/names.ts';
import { cleanUpFinalizer, placementsPath } from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';
import type { KubeList } from '../../shared/kube/objects.ts';
import { formatSeconds } from '../../shared/time/duration.ts';
import type { Manifest } from './manifest.ts';
import { describeObject } from './plan-uninstall.ts';
import { poll } from './poll.ts';
import { releaseFinalizer } from './release-finalizer.ts';
import { pathOf } from './write-objects.ts';

/** A large fleet has thousands of objects to let go of. */
const concurrentWrites = 8;
const finalizers = { [placementsPath]: cleanUpFinalizer, [memberClustersPath]: revokeFinalizer };

/** Waits until the deleted CRDs are gone. It takes the hub's finalizers off their objects, as no hub will. */
export async function drainDefinitions(
  client: ApiClient,
  definitions: Manifest[],
  timeoutMs: number,
): Promise<void> {
  let holder: string | undefined;
  async function areGone(): Promise<true | undefined> {
    const left = await Promise.all(
      definitions.map((definition) => client.find<Manifest>(pathOf(definition))),
    );
    const definition = left.find(Boolean);
    if (!definition) return true;
    const held = await Promise.all(
      Object.entries(finalizers).map(([path, ours]) => release(client, path, ours)),
    );
    holder = held.find(Boolean) ?? `${describeObject(definition)} is still being deleted`;
    return undefined;
  }
  if (await poll(areGone, timeoutMs)) return;
  throw new FedError(
    'Timeout',
    `the hub is removed, but after ${formatSeconds(timeoutMs)} ${holder}; repeat this once that is done`,
  );
}

/** Returns what else holds one of the objects, if anything. */
async function release(client: ApiClient, path: string, ours: string): Promise<string | undefined> {
  const { items = [] } = (await client.find<KubeList<Manifest>>(path)) ?? {};
  const held = items.filter(({ metadata }) => metadata.finalizers?.includes(ours));
  await pLimit(concurrentWrites).map(held, (object) => releaseFinalizer(client, pathOf(object), ours));
  for (const object of items) {
    const other = object.metadata.finalizers?.find((finalizer) => finalizer !== ours);
    if (other) return `${describeObject(object)} still waits for the finalizer ${other}`;
  }
  return undefined;
}
