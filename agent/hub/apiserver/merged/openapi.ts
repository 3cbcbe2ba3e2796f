/** The OpenAPI v3 documents that `kubectl explain` reads. Each describes one API version, and comes from the members. */
import * as z from 'zod';
import { processBudget } from '../../../../shared/base/budget.ts';
import { readJsonBody } from '../../../../shared/base/byte-streams.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { Scope } from '../../../../shared/base/runtime.ts';
import { type ClusterCoverage, missingCluster } from '../../../../shared/fleet/coverage.ts';
import { apiVersionOf } from '../../../../shared/kube/objects.ts';
import { succeeded } from '../../../../shared/kube/transport.ts';
import type { ApiResource, Member } from '../../../../shared/member/member.ts';
import { parseMessage } from '../../../../shared/tunnel/messages.ts';
import { visibleMembers, visibleResources } from './discovery.ts';
import { describeGaps } from './freshness.ts';
import { costOfOpening } from './pages.ts';
import { type MergedRequest, queueTimeoutMs, timeoutMs } from './request.ts';

export const openApiRoot = '/openapi/v3';

/** The core group's document has 2 MiB, and those of the largest operators a few times that. */
const maxDocumentBytes = 16 << 20;
/** A fault that many clusters share, such as a broken aggregated API, must not make the hub ask them all. */
const maxFailures = 3;

const entries = z.record(z.string(), z.unknown()).default({});
const documentSchema = z.looseObject({
  paths: entries,
  components: z.looseObject({ schemas: entries }).default({ schemas: {} }),
});
type Document = z.infer<typeof documentSchema>;

export function openApiPathOf(resource: ApiResource): string {
  return `${openApiRoot}/${resource.group === '' ? 'api' : 'apis'}/${apiVersionOf(resource)}`;
}

/** Returns the index or the document at this path, if there is one. */
export async function readOpenApi(call: MergedRequest, path: string): Promise<object | undefined> {
  if (path !== openApiRoot) return mergeDocuments(call, path);
  const urls = new Set((await visibleResources(call, true)).map(openApiPathOf));
  const paths = [...urls].map((url) => [url.slice(openApiRoot.length + 1), { serverRelativeURL: url }]);
  return { paths: Object.fromEntries(paths) as object };
}

/** Usually one cluster has every kind of an API version. Further ones are asked only for the kinds that it lacks. */
async function mergeDocuments(call: MergedRequest, path: string): Promise<Document | undefined> {
  const sources = (await visibleMembers(call)).map((member) => {
    const served = member.knownCatalogue?.resources.filter((resource) => openApiPathOf(resource) === path);
    return { member, plurals: served?.map(({ plural }) => plural) ?? [] };
  });
  sources.sort(
    (a, b) =>
      Number(Boolean(a.member.outage)) - Number(Boolean(b.member.outage)) ||
      b.plurals.length - a.plurals.length ||
      (a.member.name < b.member.name ? -1 : 1),
  );
  const lacking = new Set(sources.flatMap(({ plurals }) => plurals));
  if (lacking.size === 0) return undefined;

  await processBudget.hold(call.account, call.signal).queue(costOfOpening(maxDocumentBytes), queueTimeoutMs);
  let merged: Document | undefined;
  const failed: ClusterCoverage[] = [];
  for (const { member, plurals } of sources) {
    if (failed.length === maxFailures || !plurals.some((plural) => lacking.has(plural))) continue;
    try {
      const document = await readDocument(call, member, path);
      merged = merged ? fillIn(merged, document) : document;
      for (const plural of plurals) lacking.delete(plural);
    } catch (cause) {
      call.signal.throwIfAborted();
      failed.push(missingCluster(member.name, FedError.from(cause)));
    }
  }
  // kubectl would say only that the kind has no schema.
  if (lacking.size > 0) call.warn(describeGaps(failed));
  if (!merged) throw new FedError('Unavailable', 'no cluster that serves this API sent its schema');
  return merged;
}

async function readDocument(
  { clock, signal }: MergedRequest,
  member: Member,
  path: string,
): Promise<Document> {
  if (member.outage) throw member.outage;
  using scope = new Scope(signal).setDeadline(clock, timeoutMs);
  const request = { method: 'GET', path, headers: { accept: 'application/json' } } as const;
  const { body } = await succeeded(await member.request(request, scope.signal));
  return parseMessage(documentSchema, await readJsonBody(body, maxDocumentBytes));
}

/** Adds what only the second document has. */
function fillIn(first: Document, second: Document): Document {
  const schemas = { ...second.components.schemas, ...first.components.schemas };
  return {
    ...first,
    paths: { ...second.paths, ...first.paths },
    components: { ...first.components, schemas },
  };
}
