import { judgeUsage } from './judge-usage.ts';
import type { Run } from './soak.ts';

/** The counts of each line. Those in `optional` may be zero; for any other, zero means a check had nothing to check. */
const lines = {
  run: ['faults', 'calm spells'],
  queries: ['live queries', 'cached queries', 'unanswered queries'],
  answers: ['fresh clusters', 'stale clusters', 'cached clusters', 'missing clusters'],
  past: ['past queries', 'seen moments', 'moments in gaps'],
  changes: ['changes queries', 'seen periods', 'periods with gaps'],
  watch: ['ADDED events', 'MODIFIED events', 'DELETED events', 'fresh events', 'stale events'],
  placement: ['converged changes', 'looks at rest', 'looks in change'],
  chart: ['Ready releases', 'Job runs', 'unknown outcomes', 'autoscaled counts', 'pruned ConfigMaps'],
};
const optional = ['unanswered queries', 'missing clusters', 'looks in change', 'unknown outcomes'];

/** Prints the summary, and returns whether the run has passed. */
export function summarize({ seed, journal, ledgers, gauges }: Run): boolean {
  const runMs = journal.elapsedMs;
  const print = (title: string, text: string) => journal.print(`${title.padEnd(11)}${text}`);
  const failures = [...journal.violations];
  journal.print(
    `\nSeed ${seed}, ${(runMs / 1000).toFixed(0)}s, ${[...ledgers.values()].flat().length} writes`,
  );
  for (const [title, counts] of Object.entries(lines)) {
    print(title, counts.map((what) => `${journal.countOf(what)} ${what}`).join(', '));
    for (const what of counts)
      if (journal.countOf(what) === 0 && !optional.includes(what))
        failures.push(`nothing to check: no ${what}`);
  }
  for (const { name, samples } of gauges) {
    const verdicts = judgeUsage(samples, runMs);
    if (!verdicts) {
      print(name, `not judged, with ${samples.length} samples`);
      failures.push(`too short to judge the memory and descriptors of the ${name}; run for 15m or more`);
    }
    for (const { measure, early, late, limit, isFlat } of verdicts ?? []) {
      const [from, to, most] = [early, late, limit].map((value) => Number(value.toFixed(1)));
      print(name, `${measure} from ${from} to ${to}, limit ${most}`);
      if (!isFlat) failures.push(`the ${name}'s ${measure} grew from ${from} to ${to}`);
    }
  }
  journal.print(
    failures.length === 0 ? '\nPASSED' : `\nNOT PASSED, with ${journal.violations.size} violations`,
  );
  for (const failure of failures) journal.print(`- ${failure}`);
  return failures.length === 0;
}
