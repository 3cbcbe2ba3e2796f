import { parseJson } from '../../../shared/base/json.ts';
import type { ChangeSummary } from '../../../shared/kube/change-summary.ts';
import { openChanges, type RecordedChange } from '../../../shared/member/changes.ts';

/** The changes of a packed page, each with its own summary. */
export function unpackChanges(packed: Uint8Array): RecordedChange[] {
  const { changes, summaries } = openChanges(packed);
  return changes.map(([index, atMs, name, namespace, sinceMs]) => ({
    ...(parseJson(summaries[index] ?? '') as ChangeSummary),
    atMs,
    name,
    namespace: namespace || undefined,
    sinceMs,
  }));
}
