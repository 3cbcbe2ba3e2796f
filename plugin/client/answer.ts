import { FedError, hasCode } from '../../shared/base/errors.ts';
import type { Answer, ClusterAnswer, Part } from '../../shared/fleet/answer.ts';
import type { ClusterCoverage, Coverage } from '../../shared/fleet/coverage.ts';
import { checkPage, inflatePage, type Page, parsePage } from '../../shared/member/page.ts';
import { shortNames } from './fleet/selected-fleet.ts';

type Convert<T, From = Page> = (page: From, part: Part, cluster: ClusterCoverage) => T;

/** Converted pages are kept for up to this much JSON per cluster. Later pages are converted twice, to bound memory. */
const keptBytes = 32 << 20;

/**
 * Converts the answer's pages, cluster by cluster. A partial list must never pass for a whole one, so a cluster
 * yields nothing until all its pages have converted. If one fails, that cluster becomes missing in `answer`.
 */
export function readPages<T>(answer: Answer, convert: Convert<T>): Generator<T> {
  return readRawPages(answer, (json, part, cluster) => convert(checkPage(parsePage(json)), part, cluster));
}

/** Like `readPages`, but passes each page as unchecked JSON bytes. */
export function* readRawPages<T>(answer: Answer, convert: Convert<T, Buffer>): Generator<T> {
  for (const cluster of answer.clusters) {
    for (const page of prepare(cluster, convert)) yield page();
  }
}

function prepare<T>(cluster: ClusterAnswer, convert: Convert<T, Buffer>): (() => T)[] {
  const { name } = cluster.coverage;
  let room = keptBytes;
  try {
    return cluster.parts.flatMap((part) =>
      part.pages.map((bytes) => {
        const read = (): T => convert(inflatePage(bytes), part, cluster.coverage);
        const value = read();
        // A gzip stream ends with the size of its content.
        room -= bytes.readUInt32LE(bytes.length - 4);
        return room >= 0 ? constant(value) : read;
      }),
    );
  } catch (error) {
    // A path or a condition that does not fit the data is not the cluster's fault.
    if (hasCode(error, 'Usage')) throw error;
    const { message } = FedError.from(error);
    cluster.coverage = { name, state: 'missing', reason: 'APIError', message, items: 0 };
    cluster.parts = [];
    return [];
  }
}

/** This is outside `prepare`, where a closure over the value would make `read` keep the value alive too. */
function constant<T>(value: T): () => T {
  return () => value;
}

export function coverageOf(answer: Answer): Coverage {
  const clusters = answer.clusters.map(({ coverage }) => coverage);
  const complete = clusters.length > 0 && clusters.every(({ state }) => state === 'fresh');
  return { complete, hidden: answer.hidden, clusters };
}

export function clusterLabels({ clusters }: Answer): (name: string) => string {
  const labels = shortNames(clusters.map(({ coverage }) => coverage.name));
  return (name) => labels.get(name) ?? name;
}

/** In an answer about named objects each is a part of its own. This gives the name of the object in each part. */
export function namesByPart(answer: Answer): Map<Part, string | undefined> {
  return new Map(readPages(answer, ({ rows }, part) => [part, rows[0]?.object.metadata.name]));
}
