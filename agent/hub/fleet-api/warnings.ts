import type { FedError } from '../../../shared/base/errors.ts';
import { type ClusterCoverage, reasonOf } from '../../../shared/fleet/coverage.ts';

/** With `maxLength`, this keeps the headers under the 4 KiB that many proxies allow. */
const maxClusters = 8;
const maxLength = 360;

/** A `Warning` header's value. Members write part of the text, and kubectl drops one with a control character. */
export function warningHeader(text: string): string {
  const quoted = text.replaceAll(/[^ -~]+/g, ' ').replaceAll(/["\\]/g, '\\$&');
  if (quoted.length <= maxLength) return `299 - "${quoted}"`;
  return `299 - "${quoted.slice(0, maxLength).replace(/\\+$/, '')}..."`;
}

/** A line for each cluster that is not fresh, the missing first, and one for those that do not fit. */
export function describeGaps(clusters: ClusterCoverage[]): string[] {
  const gaps = ['missing', 'stale'].flatMap((wanted) => clusters.filter(({ state }) => state === wanted));
  const lines = gaps.slice(0, maxClusters).map(({ name, state, reason, message, asOf }) => {
    const since = state === 'stale' ? ` as of ${asOf}` : '';
    return `cluster ${name} is ${state}${since} (${reason})${message ? `: ${message}` : ''}`;
  });
  const rest = gaps.slice(maxClusters);
  if (rest.length === 0) return lines;
  const missing = rest.filter(({ state }) => state === 'missing').length;
  const counts = `${missing} more clusters are missing and ${rest.length - missing} more are stale`;
  return [...lines, `${counts}; kubectl fed get names them all`];
}

export function missingCluster(name: string, error: FedError): ClusterCoverage {
  return { name, state: 'missing', reason: reasonOf(error), message: error.message, items: 0 };
}

/** The names of clusters that the user may not read are not theirs to know, but the gap is. */
export function describeHidden(count: number): string[] {
  if (count === 0) return [];
  const clusters = count === 1 ? '1 cluster is' : `${count} clusters are`;
  return [`${clusters} hidden: your fleet rights do not cover this request there`];
}

/** Names for a cell or a message, which stay short in a large fleet. */
export function someNames(names: string[]): string {
  const rest = names.length - maxClusters;
  return names.slice(0, maxClusters).join(',') + (rest > 0 ? ` and ${rest} more` : '');
}
