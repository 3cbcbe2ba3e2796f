import type { Block } from './read-pages.ts';

export interface Step {
  command: string;
  /** From a comment such as `# exits 3`, and otherwise 0. */
  code: number;
  /** What a `console` block shows below the command. */
  shown?: string[];
}

/** The commands of a block. One goes on after a line that ends with `\` or `|`. */
export function readSteps({ language, text }: Block): Step[] {
  const lines = text.trimEnd().split(/(?<!\\|\|)\n/);
  const stepOf = (command: string) => ({ command, code: Number(/# exits (\d+)/.exec(command)?.[1] ?? 0) });
  if (language !== 'console') return lines.filter((line) => !/^\s*(#|$)/.test(line)).map(stepOf);

  const steps: Required<Step>[] = [];
  for (const line of lines) {
    if (line.startsWith('$ ')) steps.push({ ...stepOf(line.slice(2)), shown: [] });
    else if (steps.length > 0) steps.at(-1)!.shown.push(line);
    else throw new Error(`a console block starts with "$ ", not with: ${line}`);
  }
  return steps;
}
