import { renderOptions } from '../../cli/help.ts';
import { type Outcome, print } from '../../cli/results.ts';

export async function runOptions(): Promise<Outcome> {
  await print(`${renderOptions()}\n`);
  return { coverage: 'none' };
}
