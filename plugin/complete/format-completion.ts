import type { Plan } from './plan-completion.ts';

/** The last line that kubectl reads. The bits add up. */
const directive = { files: 0, noSpace: 2, noFiles: 4 };

/**
 * A shell expands what it is offered and puts it on the command line, so a name with anything else is left out
 * and not escaped. It cannot pass for a flag or a directive either.
 */
const inertName = /^[\p{L}\d][\p{L}\d_.:/@+-]*$/u;

/** What `kubectl_complete-fed` prints: one candidate a line, and then a directive. */
export function formatCompletion(plan: Plan, names: string[]): string {
  if (plan.type === 'files') return `:${directive.files}\n`;
  const candidates = plan.type === 'fixed' ? plan.candidates : matching(names, plan);
  const goesOn = candidates.length > 0 && candidates.every((candidate) => candidate.endsWith('='));
  return [...candidates, `:${directive.noFiles + (goesOn ? directive.noSpace : 0)}\n`].join('\n');
}

function matching(names: string[], { kept, start }: { kept: string; start: string }): string[] {
  const listed = kept.split(',');
  return [...new Set(names)]
    .filter((name) => name.startsWith(start) && inertName.test(name) && !listed.includes(name))
    .sort()
    .map((name) => kept + name);
}
