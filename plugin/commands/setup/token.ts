import { parseDuration } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { Flags } from '../../cli/command.ts';
import { checkName, refuse } from '../../cli/input.ts';
import { type Outcome, print, report } from '../../cli/results.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import type { tokenOptions } from './command.ts';
import { requireHubSettings } from './hub-settings.ts';
import { formatManifests } from './manifests.ts';
import { findCluster, mintToken } from './registration.ts';

/** A year is long enough for a device to be shipped. */
const maxTtlHours = 8760;

export async function runToken(flags: Flags<typeof tokenOptions>, [name = '']: string[]): Promise<Outcome> {
  checkName(name, 'cluster');
  const ttlMs = parseDuration(flags.ttl, '--ttl');
  if (ttlMs === 0 || ttlMs > maxTtlHours * 3_600_000) {
    refuse(`--ttl must be above 0 and at most ${maxTtlHours}h, not ${flags.ttl}`);
  }
  await using controlPlane = await openControlPlane(flags);
  await requireHubSettings(controlPlane);
  if (!(await findCluster(controlPlane.client, name))) {
    throw new FedError(
      'UnknownCluster',
      `there is no cluster ${name}; apply its MemberCluster first, or run: kubectl fed join ${name}`,
    );
  }
  const { secret, expires } = await mintToken(controlPlane.client, name, ttlMs, 'keep');
  await print(formatManifests([secret]));
  report(`Apply this in ${name} before ${expires}. It works once, and earlier tokens no longer do.`);
  return { coverage: 'none' };
}
