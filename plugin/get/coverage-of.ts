import type { Answer } from '../../shared/fleet/collect-answer.ts';
import type { Coverage } from '../../shared/fleet/coverage.ts';

export function coverageOf(answer: Answer): Coverage {
  const clusters = answer.clusters.map(({ coverage }) => coverage);
  const complete = clusters.length > 0 && clusters.every(({ state }) => state === 'fresh');
  return { complete, hidden: answer.hidden, clusters };
}
