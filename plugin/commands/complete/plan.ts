import { optionsOf, splitArguments } from '../../cli/arguments.ts';
import { type Command, flagName, type Option, outputFormats } from '../../cli/command.ts';

export type Lookup =
  { of: 'contexts' | 'clusters' | 'resources' | 'placements' } | { of: 'objects'; resource: string };

type Plan =
  | { type: 'files' }
  /** A tab separates a candidate from its description. */
  | { type: 'fixed'; candidates: string[] }
  /** The word is `kept`, such as `eu-1,`, and then the start of a name. */
  | { type: 'lookup'; lookup: Lookup; kept: string; start: string };

const lookups = new Map<string, Lookup>([
  ['context', { of: 'contexts' }],
  ['contexts', { of: 'contexts' }],
  ['member-context', { of: 'contexts' }],
  ['clusters', { of: 'clusters' }],
  ['exclude-clusters', { of: 'clusters' }],
  ['namespace', { of: 'objects', resource: 'namespaces' }],
]);

/** Some formats take an argument, so `get -o` has no `choices` to complete from. */
const getFormats = outputFormats.map((format) => format.replace(/=.*/, '='));

const fileFlags = ['kubeconfig', 'certificate-authority', 'client-certificate', 'client-key', 'hub-ca'];

/** Decides how to complete the last argument, which may be empty. It does no I/O, so that it is fast. */
export function planCompletion(args: string[], commands: Command[]): Plan {
  const typed = args.at(-1) ?? '';
  const { command, words, flags } = splitArguments(args.slice(0, -1), commands);
  const last = flags.at(-1);
  if (last?.option && last.option.type !== 'boolean' && last.value === undefined) {
    return planValue(last.name, last.option, typed);
  }
  // The shell keeps `--flag=` on the line, and wants only the value.
  if (typed.startsWith('-') && typed.includes('=')) {
    const attached = splitArguments(args, commands).flags.at(-1);
    return attached?.option ? planValue(attached.name, attached.option, attached.value ?? '') : fixed([], '');
  }
  if (typed.startsWith('-')) {
    const options = Object.entries(optionsOf(command));
    const described = options.map(([key, { description }]) => `--${flagName(key)}\t${description}`);
    return fixed(described, typed);
  }
  if (words.length === 0 || words.join(' ') === 'help') {
    const described = commands.map(({ name, description }) => `${name}\t${description}`);
    return fixed(described, typed);
  }
  const { first, of, max = 0 } = command?.operands ?? {};
  if (first && words.length === 1) return fixed(first, typed);
  if (!of || words.length > max) return fixed([], '');
  if (command?.name === 'wait' && /^clusters?(\/|$)/.test(words[1] ?? typed.replace(/[^/]*$/, '')))
    return lookUp({ of: 'clusters' }, typed, '/');
  return of === 'objects' ? planTarget(words[1], typed) : lookUp({ of }, typed);
}

function planValue(name: string, option: Option, typed: string): Plan {
  if (fileFlags.includes(name) || (name === 'output' && /^[-a-z]+-file=/.test(typed)))
    return { type: 'files' };
  if (option.namesObject) return planTarget(undefined, typed);
  const lookup = lookups.get(name);
  if (lookup) return lookUp(lookup, typed, option.type === 'list' ? ',' : undefined);
  return fixed(option.choices ?? option.suggestions ?? (name === 'output' ? getFormats : []), typed);
}

function planTarget(first: string | undefined, typed: string): Plan {
  const [resource = '', name] = typed.split('/');
  if (name !== undefined) return lookUp({ of: 'objects', resource }, typed, '/');
  if (first === undefined) return lookUp({ of: 'resources' }, typed, ',');
  return first.includes('/') ? fixed([], '') : lookUp({ of: 'objects', resource: first }, typed);
}

function fixed(candidates: readonly string[], typed: string): Plan {
  return { type: 'fixed', candidates: candidates.filter((candidate) => candidate.startsWith(typed)) };
}

function lookUp(lookup: Lookup, typed: string, separator?: string): Plan {
  const cut = separator ? typed.lastIndexOf(separator) + 1 : 0;
  return { type: 'lookup', lookup, kept: typed.slice(0, cut), start: typed.slice(cut) };
}

/** The last line that kubectl reads. The bits add up. */
const directive = { files: 0, noSpace: 2, noFiles: 4 };

/**
 * A shell expands what it is offered and puts it on the command line, so a name with any other character is left
 * out, not escaped. A name that matches cannot pass for a flag or a directive either.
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
