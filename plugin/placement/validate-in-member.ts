import pLimit from 'p-limit';
import { queryPath } from '../../shared/api/names.ts';
import type { Manifest } from '../../shared/api/placement.ts';
import { FedError, hasCode } from '../../shared/fed-error.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';
import { keyOf } from '../../shared/placement/workloads.ts';
import { report } from '../cli/terminal.ts';
import { refuse } from '../setup/check-input.ts';
import { fieldManager } from '../setup/write-objects.ts';
import type { Located } from './parse-documents.ts';

/** Each costs the hub an access review and the member an admission run. */
const concurrentChecks = 8;

interface Discovery {
  resources: { name: string; kind: string; namespaced: boolean }[];
}

/** Only an API server knows whether an object is valid, so one member tries each in a dry run, as the user. */
export async function validateInMember(
  client: ApiClient,
  { cluster, namespace }: { cluster: string; namespace: string },
  manifests: Located<Manifest>[],
): Promise<void> {
  async function tryOut(manifest: Located<Manifest>): Promise<void> {
    const { apiVersion, kind, metadata } = manifest.value;
    const root = `${queryPath}/clusters/${cluster}/proxy/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}`;
    const invalid = (why: string, field = 'kind'): never =>
      refuse(`${manifest.where(field)}: ${keyOf(manifest.value)} ${why}`);
    const resource = (await client.find<Discovery>(root))?.resources.find(
      (served) => served.kind === kind && !served.name.includes('/'),
    );
    const next = 'correct it, or pass --validate=false';
    if (!resource) return invalid(`is of no kind that ${cluster} serves in ${apiVersion}; ${next}`);
    if (!resource.namespaced) invalid('is cluster-scoped; take it out, and create it in each member');

    const path = `${root}/namespaces/${namespace}/${resource.name}`;
    const query = { dryRun: 'All', fieldValidation: 'Strict', fieldManager };
    const failureOf = (request: Promise<unknown>): Promise<FedError | void> =>
      request.then(
        () => {},
        (error: unknown) => FedError.from(error),
      );
    const failure = await failureOf(client.json({ method: 'POST', path, query, body: manifest.value }));
    // An object is validated before its name is found to be taken.
    if (!failure || failure.code === 'Conflict') return;
    if (failure.code !== 'BadRequest') throw failure;
    // A new one may clash with its own running copy, as over a node port.
    const update = client.json({
      method: 'PATCH',
      path: `${path}/${encodeURIComponent(metadata.name)}`,
      query: { ...query, force: true },
      headers: { 'content-type': 'application/apply-patch+yaml' },
      body: manifest.value,
    });
    if (!(await failureOf(update))) return;
    const status = failure.cause as { details?: { causes?: { field?: string }[] } } | undefined;
    invalid(
      `is refused by ${cluster}: ${failure.message}; ${next}`,
      status?.details?.causes?.[0]?.field ?? '',
    );
  }

  const limit = pLimit(concurrentChecks);
  const results = await Promise.allSettled(manifests.map((manifest) => limit(() => tryOut(manifest))));
  const errors = results.flatMap((result) =>
    result.status === 'rejected' ? [FedError.from(result.reason)] : [],
  );
  const refusal = errors.find((error) => hasCode(error, 'Usage'));
  if (refusal) throw refusal;
  if (errors[0]) report(`warning: ${cluster} could not check every manifest: ${errors[0].message}`);
}
