import { apiServiceName } from '../../../shared/api/endpoints.ts';
import { hub } from '../../../shared/api/names.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { report } from '../../cli/results.ts';
import type { InitSettings } from './hub-settings.ts';

/** The build replaces this expression, so the user's environment has no say. Only a tagged release has a value. */
const releaseImage = process.env.KUBECTL_FED_RELEASE_IMAGE;

/**
 * The settings that `init`'s flags are laid over: the stored ones, or for a first install the release's image.
 * `client` is omitted when no cluster may be asked.
 */
export async function baseSettings(
  stored: InitSettings | undefined,
  given: Pick<InitSettings, 'image' | 'externalHub'>,
  client?: ApiClient,
): Promise<InitSettings> {
  if (!releaseImage || given.image !== undefined || given.externalHub) return stored ?? {};
  if (stored) {
    const { image, externalHub } = stored;
    if (!externalHub && image !== releaseImage && image?.startsWith(releaseImage.replace(/[^:]*$/, '')))
      report(`note: the hub keeps ${image}; for this release's image, add --image ${releaseImage}`);
    return stored;
  }
  if (client && (await hasHub(client))) return {};
  report(`Using the image of this release, ${releaseImage}.`);
  return { image: releaseImage };
}

/** A hub that other tools installed may have no stored settings, and yet runs an image that the user chose. */
async function hasHub(client: ApiClient): Promise<boolean> {
  const found = await Promise.all([
    client.resource(builtIn.deployments, hub.namespace).find(hub.name),
    client.resource(builtIn.apiServices).find(apiServiceName),
  ]);
  return found.some(Boolean);
}
