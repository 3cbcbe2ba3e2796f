import { FedError, hasCode } from '../../shared/fed-error.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';
import type { Manifest } from './manifest.ts';

export const fieldManager = 'kubectl-fed';

/** Holds for the kinds in manifests/, whose plurals are all regular. */
export function pathOf({ apiVersion, kind, metadata: { namespace, name } }: Manifest): string {
  const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  const plural = `${kind.toLowerCase().replace(/y$/, 'ie')}s`;
  return `${root}${namespace ? `/namespaces/${namespace}` : ''}/${plural}/${name}`;
}

/** Server-side apply, in order. Fields that only others set, such as the hub's `caBundle`, stay as they are. */
export async function applyAll(client: ApiClient, manifests: Manifest[], dryRun?: 'All'): Promise<void> {
  for (const manifest of manifests) {
    try {
      await client.json({
        method: 'PATCH',
        path: pathOf(manifest),
        query: { fieldManager, force: true, fieldValidation: 'Strict', dryRun },
        headers: { 'content-type': 'application/apply-patch+yaml' },
        body: manifest,
      });
    } catch (cause) {
      const { code, message } = FedError.from(cause);
      const next =
        code === 'Forbidden' ? "run this as that cluster's administrator" : 'it is safe to repeat this';
      const what = `${manifest.kind} ${manifest.metadata.name} at ${client.connection.server.host}`;
      throw new FedError(code, `cannot apply ${what}: ${message}; ${next}`, { cause });
    }
  }
}

/** A null in the patch removes that field. */
export async function mergePatch(client: ApiClient, path: string, patch: object): Promise<void> {
  const headers = { 'content-type': 'application/merge-patch+json' };
  await client.json({ method: 'PATCH', path, query: { fieldManager }, headers, body: patch });
}

export async function deleteIfPresent(client: ApiClient, path: string): Promise<void> {
  try {
    await client.json({ method: 'DELETE', path });
  } catch (error) {
    if (!hasCode(error, 'NotFound')) throw error;
  }
}
