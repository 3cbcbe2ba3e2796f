/** The last step of `init`: every replica must be able to use the store that the settings name. */

import { isDeepStrictEqual } from 'node:util';
import { apiServiceName, type HubList, type HubReplica } from '../../../shared/api/endpoints.ts';
import type { StoreProblem } from '../../../shared/api/store-health.ts';
import { type BucketSettings, bucketSettingsOf } from '../../../shared/api/store-settings.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { poll } from '../../../shared/base/runtime.ts';
import { builtIn, findCondition } from '../../../shared/kube/objects.ts';
import { type Finding, report } from '../../cli/results.ts';
import { askHub, type ControlPlane } from '../../client/hub/control-plane.ts';
import { renderHub } from './hub-manifests.ts';
import type { InitSettings } from './hub-settings.ts';
import { locationOf } from './hub-store.ts';
import { applyAll, settingsData } from './manifests.ts';
import { catchInterrupts, undoOnFailure } from './undo.ts';

/** Long enough for a replica to try its store twice, and for the Lease of a replaced one to expire. */
const maxWaitMs = 30_000;

/** With any other problem, a replica still saves and reads. */
const unusable: StoreProblem['reason'][] = ['BadConfig', 'NoKey', 'Unavailable', 'Full'];

/** `isCertain` is false if a replica could not be asked, which says nothing about the store. */
interface Obstacle {
  message: string;
  isCertain: boolean;
}

/** A new store that a replica cannot use is taken back. One that was there before stays, and is only reported. */
export async function verifyStore(
  plane: ControlPlane,
  before: InitSettings,
  settings: InitSettings,
  timeoutMs: number,
): Promise<Finding[]> {
  const isNew = !isDeepStrictEqual(settingsData(locationOf(before)), settingsData(locationOf(settings)));
  if (!isNew && !settings.store) return [];
  if (settings.externalHub && !(await isAvailable(plane))) {
    const message = 'the store is not checked, as the hub does not serve yet; then run: kubectl fed hubs';
    return [{ kind: 'note', message }];
  }
  const wanted = bucketSettingsOf(settings);
  const name = wanted ? settings.store : 'its directory';
  const findings: Finding[] = [];

  async function findNow(): Promise<Obstacle | undefined> {
    try {
      return findObstacle((await askHub<HubList>(plane, '/hubs')).items, wanted);
    } catch (error) {
      return { message: FedError.from(error).message, isCertain: false };
    }
  }
  async function wait(signal: AbortSignal): Promise<void> {
    report(`Waiting for the hub to use ${name}.`);
    const obstacle = await poll(findNow, (found) => !found, Math.min(timeoutMs, maxWaitMs), signal);
    if (!obstacle) return;
    const verdict = obstacle.isCertain ? 'the hub cannot use' : 'it is not known whether the hub can use';
    const message = `${verdict} ${name}: ${obstacle.message}`;
    if (isNew && obstacle.isCertain) throw new FedError('BadConfig', message);
    findings.push({ kind: 'unproven', message: `${message}; see: kubectl fed hubs` });
  }
  async function takeBack(): Promise<string> {
    const { base } = renderHub({ ...settings, ...locationOf(before) });
    await applyAll(
      plane.client,
      base.filter(({ kind }) => kind === 'ConfigMap'),
    );
    return `the hub keeps ${before.store || 'its directory'} as its store, and the rest is applied`;
  }
  const advice = 'fix the cause and repeat init';
  await catchInterrupts((signal) =>
    isNew ? undoOnFailure(() => wait(signal), takeBack, advice) : wait(signal),
  );
  return findings;
}

async function isAvailable({ client }: ControlPlane): Promise<boolean> {
  const apiService = await client.resource(builtIn.apiServices).find(apiServiceName);
  return findCondition(apiService, 'Available')?.status === 'True';
}

/** What keeps some replica from using the bucket, or with none its directory. A certain obstacle comes first. */
export function findObstacle(
  replicas: HubReplica[],
  wanted: BucketSettings | undefined,
): Obstacle | undefined {
  const staying = replicas.filter(({ state }) => state !== 'Draining');
  if (staying.length === 0) return { message: 'every replica is stopping', isCertain: false };
  const obstacles = staying.flatMap((replica) => {
    const why = whyNotUsed(replica, wanted);
    return why ? { message: `replica ${replica.name}: ${why}`, isCertain: replica.state !== 'NoAnswer' } : [];
  });
  return obstacles.find(({ isCertain }) => isCertain) ?? obstacles[0];
}

function whyNotUsed({ state, version, store }: HubReplica, wanted?: BucketSettings): string | undefined {
  if (state === 'NoAnswer') return 'it does not answer';
  if (!store) return wanted && `its version ${version} has no store, so it needs a newer image`;
  const { problem, settings, isChecked } = store;
  // Settings that a replica refuses never become those in use.
  if (problem?.reason === 'BadConfig') return problem.message;
  if (!isDeepStrictEqual(settings, wanted))
    return 'it still uses another store, as it does if it has --store flags of its own';
  if (problem && unusable.includes(problem.reason)) return problem.message;
  return isChecked ? undefined : 'the store has not answered yet';
}
