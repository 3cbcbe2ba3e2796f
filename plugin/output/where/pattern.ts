/** No pattern of `~` or `!~` can hang the plugin, whether in compiling or in matching. */
import { type Context, createContext, runInContext } from 'node:vm';
import { FedError } from '../../../shared/base/errors.ts';
import { refuse, type ConditionBase, withPattern } from './condition.ts';

/** How long all the patterns of one command may take, over all rows. Ordinary ones need milliseconds. */
export const maxPatternMs = 5000;

/** With this flag, a pattern such as `^(\w+-?)*$` is matched again in linear time when it backtracks too long. */
const linearFallback = '--enable-experimental-regexp-engine-on-excessive-backtracks';

const tooComplex = 'the pattern is too complex; shorten it';

/** Ends a command whose patterns take too long. Only V8 itself can interrupt a match, so they run as a script. */
export class PatternBudget {
  readonly #totalMs: number;
  #spentMs = 0;
  #context: Context | undefined;

  constructor(totalMs = maxPatternMs) {
    this.#totalMs = totalMs;
  }

  spend<T>(subject: ConditionBase, work: () => T): T {
    this.#context ??= createContext();
    this.#context.work = (): T => {
      const startedAt = performance.now();
      const result = work();
      this.#spentMs += performance.now() - startedAt;
      return result;
    };
    try {
      const leftMs = Math.ceil(this.#totalMs - this.#spentMs);
      if (leftMs > 0) return runInContext('work()', this.#context, { timeout: leftMs }) as T;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    }
    return refuse(
      subject,
      `matching took over the limit of ${this.#totalMs / 1000}s; simplify the pattern, above all a repeat inside a repeat such as (a+){1,20}`,
    );
  }
}

/** Compiles a pattern that ignores letter case. Refuses syntax that JavaScript would read in another sense. */
export function compilePattern(typed: string, subject: ConditionBase): (cell: string) => boolean {
  const source = typed.replace(/^\(\?i\)/, '');
  const mistake = findMistake(source, subject);
  if (mistake) refuse(subject, mistake);
  process.getBuiltinModule('node:v8').setFlagsFromString(linearFallback);
  let pattern: RegExp;
  try {
    // The linear engine lacks the `i` flag, so both sides are put in lower case, which fails only for `\x41`.
    const lower = source.replaceAll(/\\.|[^\\]+/gs, (part) => (part[0] === '\\' ? part : part.toLowerCase()));
    pattern = /\\[xu]/.test(source) ? new RegExp(source, 'i') : new RegExp(lower);
  } catch (error) {
    return refuse(subject, `${FedError.from(error).message}; put \\ before a character to mean it literally`);
  }
  if (compilesSlowly(pattern)) refuse(subject, tooComplex);
  return (cell) => {
    try {
      return pattern.test(cell.toLowerCase());
    } catch {
      // V8 compiles a pattern at its first match, and may run out of stack only then.
      return refuse(subject, tooComplex);
    }
  };
}

/** Compiles for both widths of text, in both of V8's tiers, and fails if that took over 0.2 s of processor time. */
const trialScript = `
  const pattern = new RegExp(...JSON.parse(require('fs').readFileSync(0, 'utf8')));
  const before = process.cpuUsage();
  for (const text of ['\\0', '\\0', '\\u4e00', '\\u4e00']) {
    try { pattern.test(text); } catch {}
  }
  process.exitCode = process.cpuUsage(before).user > 200_000 ? 1 : 0;
`;

/**
 * V8 cannot interrupt its own compiler, which takes exponential time on a run of groups such as `(\b|\B)`. A pattern
 * with enough groups or alternatives for that is therefore tried first in a process that can be killed.
 */
function compilesSlowly({ source, flags }: RegExp): boolean {
  const [groups, bars] = [source.split('(').length - 1, source.split('|').length - 1];
  if (groups === 0 || (groups <= 3 && bars <= 8)) return false;
  const { spawnSync } = process.getBuiltinModule('node:child_process');
  const { pid, status } = spawnSync(process.execPath, [linearFallback, '-e', trialScript], {
    input: JSON.stringify([source, flags]),
    timeout: maxPatternMs,
    killSignal: 'SIGKILL',
  });
  return Boolean(pid) && status !== 0;
}

function findMistake(source: string, subject: ConditionBase): string | undefined {
  const write = (pattern: string): string => `write ${withPattern(subject, pattern)}`;
  const escapes: string[] = source.match(/\\./gs) ?? [];
  const foreign = escapes.find((escape) => /\\(?![bBcdDfknrsStuvwWx])[a-zA-Z]/.test(escape));
  if (foreign)
    return `JavaScript has no ${foreign}; use ^ and $ for the ends, and classes such as [a-z] or \\d`;
  if (escapes.includes('\\|'))
    return `\\| is a literal bar here; ${write(source.replaceAll(/\\([|()])/g, '$1'))}, or [|] for a bar`;
  if (/\\\{\d[\d,]*\\\}/.test(source))
    return `a count has no backslashes; ${write(source.replaceAll(/\\([{}])/g, '$1'))}`;
  if (/\[:[a-z]+:\]/.test(source)) return 'JavaScript has no [:class:]; use a class such as [a-z] or \\d';

  const [list, words] = /\[([a-z]{3,}(?:[|,] ?[a-z]{3,})+)\]/i.exec(source) ?? [];
  if (list && words)
    return `[ ] matches one character; ${write(source.replace(list, `(${words.replaceAll(/[|,] ?/g, '|')})`))}`;

  // Escapes and classes are replaced, so that the characters that remain have their special meaning.
  const bare = source.replaceAll(/\\./gs, '\0').replaceAll(/\[[^[\]]*\]/g, '\0');
  const isPlain = !/[\0()+{]/.test(bare);
  if (bare.startsWith('*') || (isPlain && /[\w:/-]\*|[-_]\?/.test(bare)))
    return `~ takes a regular expression, not a glob; ${write(globToPattern(source))}`;
  if (/\$[\w{(]/.test(bare))
    return 'nothing can follow $, the end of the cell; is a variable in single quotes?';
  if (/ \||\| /.test(bare) && !/\w \w/.test(bare)) {
    const alternatives = source.split('|').map((part) => part.trim());
    return `spaces count in a pattern; ${write(alternatives.join('|'))}`;
  }
  return undefined;
}

/** Keeps `.`, `|` and anchors as they are, since people mix the two syntaxes. */
export function globToPattern(glob: string): string {
  const pattern = glob.replaceAll(/\.?\*|%/g, '.*').replaceAll('?', '.');
  if (/[|^$]/.test(glob)) return pattern;
  return `^${pattern}$`.replace(/^\^\.\*(?!\$)/, '').replace(/(?<!^\^)\.\*\$$/, '');
}

export function exactPattern(text: string): string {
  return `^${text.replaceAll(/[$()*+.?[\\\]^{}]/g, '\\$&').replaceAll('|', '[|]')}$`;
}
