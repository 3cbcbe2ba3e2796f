import type { LiveStatus } from '../../shared/api/member-cluster.ts';
import { pluginPath } from '../../shared/api/names.ts';
import type { Fleet } from './start-fleet.ts';

/** The hub's verdict without the cost of starting the plugin, for those who look many times a second. */
export async function liveStatus(fleet: Fleet, name: string): Promise<LiveStatus> {
  const { items } = await fleet.controlPlane.api.get(`${pluginPath}/clusters`);
  return items.find((item: { metadata: { name: string } }) => item.metadata.name === name).status;
}
