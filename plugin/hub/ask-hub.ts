import { pluginPath } from '../../shared/api/endpoints.ts';
import type { ApiRequest } from '../../shared/kube/client.ts';
import type { ControlPlane } from '../control-plane.ts';
import { explainFailure } from './explain-failure.ts';

/** The answer of one of the hub's JSON endpoints. */
export async function askHub<T>(plane: ControlPlane, path: string, query?: ApiRequest['query']): Promise<T> {
  try {
    return await plane.client.json<T>({ path: pluginPath + path, query });
  } catch (error) {
    throw await explainFailure(plane, error);
  }
}
