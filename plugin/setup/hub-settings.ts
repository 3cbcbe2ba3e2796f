import { hub } from '../../shared/api/names.ts';
import type { HubSettings } from '../../shared/api/settings.ts';
import { FedError } from '../../shared/fed-error.ts';
import { type DataObject, dataPath } from '../../shared/kube/objects.ts';
import type { ControlPlane } from '../control-plane.ts';

/** The hub's ConfigMap also holds how it was installed, for a repeated `init`. */
export interface InitSettings extends HubSettings {
  /** HOST:PORT. */
  externalHub?: string;
  expose?: string;
}

export async function findHubSettings({ client }: ControlPlane): Promise<InitSettings | undefined> {
  const configMap = await client.find<DataObject>(dataPath('configmaps', hub.namespace, hub.name));
  return configMap && (configMap.data ?? {});
}

export async function requireHubSettings(controlPlane: ControlPlane): Promise<InitSettings> {
  const settings = await findHubSettings(controlPlane);
  if (settings) return settings;
  throw new FedError(
    'HubNotInstalled',
    `no hub is installed in context "${controlPlane.context}"; choose the control plane with --context, or run: kubectl fed init --image IMAGE`,
  );
}
