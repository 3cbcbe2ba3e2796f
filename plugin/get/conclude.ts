import type { Answer } from '../../shared/fleet/collect-answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { exitCode } from '../cli/exit-code.ts';
import { type Gates, judgeGates } from './gates.ts';
import { judgeAnswer, type JudgeOptions, type Verdict } from './judge-answer.ts';

/** The verdict of `get`: on its coverage, on the rows that `--where` could not judge, and on its gates. */
export function conclude(
  answer: Answer,
  query: FleetQuery,
  { gates, unjudged = [], ...options }: JudgeOptions & { gates?: Gates; unjudged?: string[] },
): Verdict {
  // For a gate, an absent object is a finding and no error.
  const coverage = judgeAnswer(answer, query, gates ? { ...options, ignoreNotFound: true } : options);
  const lines = [...unjudged, ...coverage.lines];
  if (coverage.code === exitCode.failed || coverage.code === exitCode.usage)
    return { lines, code: coverage.code };
  // A row that could not be judged may be the very one that a script looks for.
  if (!gates) return { lines, code: unjudged.length > 0 ? exitCode.partial : coverage.code };
  const gate = judgeGates(answer, gates, unjudged.length > 0);
  // A type that no answering cluster knows may be a typing mistake, which must not pass.
  const isTypeUnknown = query.targets.some(({ resource }) =>
    answer.clusters.every(
      ({ coverage: { state }, gaps }) => state === 'missing' || gaps.unserved.includes(resource),
    ),
  );
  return { lines: [...lines, ...gate.lines], code: isTypeUnknown ? exitCode.partial : gate.code };
}
