import { type ClusterProfile, profileApi, profilesPath } from '../../../shared/api/cluster-profile.ts';
import { definitionsPath } from '../../../shared/api/names.ts';
import { FedError } from '../../../shared/fed-error.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import type { Runtime } from '../../../shared/runtime.ts';
import { sleep } from '../../../shared/time/clock.ts';
import { Scope } from '../../../shared/time/scope.ts';
import { follow } from '../membership/follow.ts';
import { type ProfileParts, ProfileWriter } from './profile-writer.ts';

/** Also bounds a fight with something that keeps editing a profile. */
const roundEveryMs = 1000;

interface Definition extends KubeObject {
  spec: { versions: { name: string; served: boolean }[] };
  status?: { conditions?: { type: string; status: string }[] | null };
}

/** Keeps a ClusterProfile for each member whenever that CRD is installed. The rest of the hub never waits for it. */
export function publishProfiles(parts: ProfileParts, runtime: Runtime): void {
  let publishing: Scope | undefined;
  function setServed(isServed: boolean): void {
    if (isServed === (publishing !== undefined)) return;
    publishing?.abort();
    publishing = isServed ? new Scope(runtime.signal) : undefined;
    if (!publishing) return;
    runtime.log.info('publishing ClusterProfiles, as their CRD is installed');
    const inner = { ...runtime, signal: publishing.signal };
    inBackground(publish(parts, inner), inner);
  }
  const handlers = {
    changed: (definition: Definition) => setServed(serves(definition)),
    deleted: () => setServed(false),
  };
  const fieldSelector = `metadata.name=clusterprofiles.${profileApi.group}`;
  inBackground(follow(parts.api, definitionsPath, handlers, runtime, fieldSelector), runtime);
}

function serves({ metadata, spec, status }: Definition): boolean {
  return (
    !metadata.deletionTimestamp &&
    spec.versions.some(({ name, served }) => served && name === profileApi.version) &&
    (status?.conditions ?? []).some((each) => each.type === 'Established' && each.status === 'True')
  );
}

async function publish(parts: ProfileParts, runtime: Runtime): Promise<void> {
  const { clock, signal } = runtime;
  const writer = new ProfileWriter(parts, runtime);
  const handlers = {
    changed: (profile: ClusterProfile) => writer.stored.set(profile.metadata.name, profile),
    deleted: (profile: ClusterProfile) => writer.stored.delete(profile.metadata.name),
  };
  await follow(parts.api, profilesPath, handlers, runtime);
  for (; !signal.aborted; await sleep(clock, roundEveryMs, signal)) await writer.round();
}

function inBackground(work: Promise<void>, { log, signal }: Runtime): void {
  work.catch((error: unknown) => {
    if (!signal.aborted) log.error(`ClusterProfiles are not published: ${FedError.from(error).message}`);
  });
}
