#!/usr/bin/env node
// kubectl runs this program to complete the arguments of `kubectl fed`.
import { fileURLToPath } from 'node:url';
import { formatCompletion, planCompletion } from './commands/complete/plan.ts';
import { commands } from './commands/index.ts';

const args = process.argv.slice(2);
const plan = planCompletion(args, commands);

if (plan.type !== 'lookup') process.stdout.write(formatCompletion(plan, []));
else {
  const { answerLookup, askLookup } = await import('./commands/complete/lookup-process.ts');
  // Only the process that `askLookup` starts has a channel to its parent.
  if (process.send) {
    await answerLookup(async () => {
      const { findNames } = await import('./commands/complete/lookup.ts');
      return findNames(plan.lookup, args.slice(0, -1), commands);
    });
  } else process.stdout.write(formatCompletion(plan, await askLookup(fileURLToPath(import.meta.url), args)));
}
