import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Fleet } from '../harness/start-fleet.ts';
import type { Journal } from './journal.ts';
import { type Answer, judgeAnswer, type Truth } from './judge-answer.ts';
import { judgeChanges } from './judge-changes.ts';
import { namespace } from './start-soak-fleet.ts';

/** Several times the longest fault and every timeout of the product. */
const hangMs = 120_000;

export type Question =
  { kind: 'live' | 'cached' } | { kind: 'past'; atMs: number } | { kind: 'changes'; sinceMs: number };

function commandOf(question: Question): string[] {
  if (question.kind === 'changes') return ['changes', '--since', new Date(question.sinceMs).toISOString()];
  if (question.kind === 'past') return ['get', '--at', new Date(question.atMs).toISOString()];
  return question.kind === 'cached' ? ['get', '--cached'] : ['get'];
}

/** Runs one `get` or `changes`, and judges and counts its answer. */
export async function query(
  fleet: Fleet,
  truth: Truth,
  journal: Journal,
  question: Question,
): Promise<Answer> {
  const { kind } = question;
  const command = commandOf(question);
  const args = [...command, 'configmaps', '-n', namespace, '-o', 'json'];
  const begunAt = Date.now();
  const result = await Promise.race([fleet.fed(args), sleep(hangMs, undefined, { ref: false })]);
  const label = `the "${command.join(' ')}" of ${new Date(begunAt).toISOString()}`;
  if (!result) throw new Error(`${label} has not ended in ${hangMs / 1000}s`);
  const { code, stdout, stderr } = result;
  const answer: Answer = {
    cached: kind === 'cached',
    atMs: kind === 'past' ? question.atMs : undefined,
    begunAt,
    endedAt: Date.now(),
    code,
    list: stdout ? JSON.parse(stdout) : undefined,
  };

  const faults = [...(kind === 'changes' ? judgeChanges : judgeAnswer)(answer, truth)];
  for (const fault of faults) journal.violate(`${label}: ${fault}`);
  const list = faults.length > 0 ? answer.list : { coverage: answer.list?.coverage };
  const record = JSON.stringify({ label, ...answer, list, stderr, faults });
  appendFileSync(fleet.sandbox.path('logs/queries.jsonl'), `${record}\n`);

  journal.count(`${kind} queries`);
  if (!answer.list) journal.count('unanswered queries');
  for (const { state, reason } of answer.list?.coverage.clusters ?? []) {
    if (kind === 'changes') journal.count(state === 'seen' ? 'seen periods' : 'periods with gaps');
    else if (kind === 'past') journal.count(reason === 'Past' ? 'seen moments' : 'moments in gaps');
    else journal.count(reason === 'Cached' ? 'cached clusters' : `${state} clusters`);
  }
  return answer;
}
