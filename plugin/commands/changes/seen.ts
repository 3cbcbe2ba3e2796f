/** How much of the period the hub saw, for each cluster and kind. */
import type { Answer, ClusterAnswer, KindHistory } from '../../../shared/fleet/answer.ts';
import { type FailureReason, reasonOf } from '../../../shared/fleet/coverage.ts';
import type { Period } from '../../../shared/member/changes.ts';
import { groupBy } from '../../output/coverage.ts';

export interface UnseenSpan extends Period {
  reason: FailureReason;
  message: string;
  resources: string[];
}

export interface SeenCluster {
  name: string;
  /** It is `seen` if no change of a kind that was asked for can have escaped the hub, and `missing` if no kind was read. */
  state: 'seen' | 'partial' | 'missing';
  reason?: string;
  message?: string;
  /** The kinds that were read. */
  resources: string[];
  gaps: UnseenSpan[];
  /** The kinds that were not read, or of which only some objects are remembered. */
  unread: { resource: string; reason: FailureReason; message: string }[];
  /** Without a TYPE, the kinds that were left out since the user may not read them. */
  forbidden: string[];
  /** The changes of status alone that were left out. */
  statusChanges: number;
}

export function seenClusters({ clusters }: Answer, isEveryKind: boolean): SeenCluster[] {
  return clusters.map((cluster) => seenCluster(cluster, isEveryKind));
}

function seenCluster({ coverage, gaps: { history = [] } }: ClusterAnswer, isEveryKind: boolean): SeenCluster {
  const read = history.filter(({ fault }) => !fault);
  const forbidden = history.filter(({ fault }) => isEveryKind && fault?.reason === 'Forbidden');
  const unread = history.flatMap((kind) => (forbidden.includes(kind) ? [] : unreadOf(kind)));
  const gaps = mergeGaps(read);
  const seen: Omit<SeenCluster, 'name' | 'state'> = {
    resources: read.map(({ resource }) => resource),
    gaps,
    unread,
    forbidden: forbidden.map(({ resource }) => resource),
    statusChanges: read.reduce((sum, { statusChanges }) => sum + statusChanges, 0),
  };
  const { name } = coverage;
  if (read.length > 0) return { name, state: gaps.length + unread.length > 0 ? 'partial' : 'seen', ...seen };
  const noKind = { reason: 'NotRemembered', message: 'the hub remembers no kind that this could be about' };
  const { reason, message } =
    coverage.state === 'missing' ? coverage : (unread[0] ?? forbidden[0]?.fault ?? noKind);
  return { name, state: 'missing', reason, message, ...seen };
}

function unreadOf({ resource, fault, fieldSelector }: KindHistory): SeenCluster['unread'] {
  if (fault) return [{ resource, ...fault }];
  if (!fieldSelector) return [];
  return [{ resource, reason: 'NotRemembered', message: `only those with ${fieldSelector} are remembered` }];
}

/** One outage begins and ends at a slightly different time for each kind, and is shown as the span of them all. */
function mergeGaps(kinds: KindHistory[]): UnseenSpan[] {
  const all = kinds.flatMap(({ resource, gaps }) =>
    gaps.map(({ fromMs, toMs, code, message }) => ({
      fromMs,
      toMs,
      reason: reasonOf({ code }),
      message,
      resources: [resource],
    })),
  );
  const merged = groupBy(all.sort(byStart), ({ reason }) => reason).flatMap(([first, ...rest]) => {
    const spans: UnseenSpan[] = [first];
    let last = first;
    for (const gap of rest) {
      if (gap.fromMs > last.toMs) spans.push((last = gap));
      else {
        last.toMs = Math.max(last.toMs, gap.toMs);
        last.resources = [...new Set([...last.resources, ...gap.resources])];
      }
    }
    return spans;
  });
  return merged.sort(byStart);
}

const byStart = (a: Period, b: Period): number => a.fromMs - b.fromMs;
