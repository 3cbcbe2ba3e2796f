import { createInterface } from 'node:readline';
import { escapeText } from '../../shared/escape-text.ts';

export async function confirm(question: string): Promise<boolean> {
  process.stderr.write(`${escapeText(question)} [y/N] `);
  const lines = createInterface({ input: process.stdin });
  const answer = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return !answer.done && /^y(es)?$/i.test(answer.value.trim());
}
