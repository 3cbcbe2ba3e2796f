import { type Command, flagName } from './command.ts';
import { nearest } from './nearest.ts';
import { optionsOf } from './split-arguments.ts';

type Lacking = [spellings: string[], instead: string][];

const leaveOut = 'leave it out';

const lackingInGet: Lacking = [
  [['-f', '--filename', '-k', '--kustomize', '-R', '--recursive'], 'name the objects as TYPE/NAME'],
  [['--template'], 'use -o jsonpath=TEMPLATE'],
  [['--allow-missing-template-keys'], `missing keys are always allowed, so ${leaveOut}`],
  [['--chunk-size'], `lists are always read in pages, so ${leaveOut}`],
  [['--server-print'], 'choose your own columns with -o custom-columns=SPEC'],
  [['--subresource'], "read the object's status or replicas with -o yaml or -o jsonpath=TEMPLATE"],
  [['--raw'], 'ask one cluster with: kubectl --context NAME get --raw PATH'],
];

const lackingEverywhere: Lacking = [
  [['--username', '--password'], 'put the login in the kubeconfig, or use --token'],
  [['-v', '--v', '--vmodule', '--log-flush-frequency', '--profile', '--profile-output'], leaveOut],
  [['--disable-compression', '--kuberc', '--match-server-version', '--warnings-as-errors'], leaveOut],
];

/** Tells a flag of kubectl that we lack from a slip of the fingers. `typed` has its dashes. */
export function explainUnknownFlag(typed: string, command: Command | undefined): string {
  const lacking = [
    ...(command?.name === 'get' || command?.name === 'watch' ? lackingInGet : []),
    ...lackingEverywhere,
  ];
  const [, instead] = lacking.find(([spellings]) => spellings.includes(typed)) ?? [];
  if (instead) return `kubectl fed does not have kubectl's ${typed}; ${instead}`;
  const meant =
    typed.startsWith('--') && nearest(typed.slice(2), Object.keys(optionsOf(command)).map(flagName));
  return `unknown flag ${typed}${meant ? ` (did you mean --${meant}?)` : ''}`;
}
