import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Fleet } from '../harness/start-fleet.ts';
import type { Journal } from './journal.ts';
import { type Answer, judgeAnswer, type Truth } from './judge-answer.ts';
import { namespace } from './start-soak-fleet.ts';

/** Several times the longest fault and every timeout of the product. */
const hangMs = 120_000;

/** Runs one `get`, and judges and counts its answer. */
export async function query(fleet: Fleet, truth: Truth, journal: Journal, cached: boolean): Promise<Answer> {
  const args = ['get', 'configmaps', '-n', namespace, '-o', 'json', ...(cached ? ['--cached'] : [])];
  const begunAt = Date.now();
  const result = await Promise.race([fleet.fed(args), sleep(hangMs, undefined, { ref: false })]);
  const label = `the ${cached ? 'cached' : 'live'} query of ${new Date(begunAt).toISOString()}`;
  if (!result) throw new Error(`${label} has not ended in ${hangMs / 1000}s`);
  const { code, stdout, stderr } = result;
  const answer: Answer = {
    cached,
    begunAt,
    endedAt: Date.now(),
    code,
    list: stdout ? JSON.parse(stdout) : undefined,
  };

  const faults = [...judgeAnswer(answer, truth)];
  for (const fault of faults) journal.violate(`${label}: ${fault}`);
  const list = faults.length > 0 ? answer.list : { coverage: answer.list?.coverage };
  const record = JSON.stringify({ label, ...answer, list, stderr, faults });
  appendFileSync(fleet.sandbox.path('logs/queries.jsonl'), `${record}\n`);

  journal.count(cached ? 'cached queries' : 'live queries');
  if (!answer.list) journal.count('unanswered queries');
  for (const { state, reason } of answer.list?.coverage.clusters ?? [])
    journal.count(reason === 'Cached' ? 'cached clusters' : `${state} clusters`);
  return answer;
}
