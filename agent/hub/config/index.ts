/**
 * Config: the settings that `init` stored. They are watched, so a repeated `init` takes effect without a restart.
 * They are not validated here: each reader parses its own.
 */

import { hub } from '../../../shared/api/names.ts';
import type { HubSettings } from '../../../shared/api/settings.ts';
import { Notifier, type Runtime } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { startInformer } from '../../../shared/kube/informer.ts';
import { builtIn, type ConfigMap } from '../../../shared/kube/objects.ts';

export class Config {
  current: HubSettings = {};
  /** There is no ConfigMap, as during an uninstall or a restore. */
  isAbsent = true;
  readonly changes = new Notifier();

  async load(api: ApiClient, runtime: Runtime): Promise<void> {
    const update = ({ metadata }: ConfigMap, data?: HubSettings): void => {
      if (metadata.name !== hub.name) return;
      [this.current, this.isAbsent] = [data ?? {}, !data];
      this.changes.notify();
    };
    const handlers = {
      changed: (configMap: ConfigMap) => update(configMap, configMap.data ?? {}),
      deleted: (configMap: ConfigMap) => update(configMap),
    };
    await startInformer(api.resource(builtIn.configMaps, hub.namespace), handlers, runtime);
  }
}
