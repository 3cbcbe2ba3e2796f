import { type CommandSpec, type Flags, selectionOptions } from '../../cli/command.ts';

const options = {
  selector: { type: 'string', short: 'l', description: 'The pods with these labels, such as app=web' },
  allNamespaces: { type: 'boolean', short: 'A', description: 'Look for pods in every namespace' },
  container: { type: 'string', short: 'c', description: "This container, not the pod's default one" },
  allContainers: { type: 'boolean', description: 'Every container, init and ephemeral ones too' },
  allPods: { type: 'boolean', description: 'With TYPE/NAME, all its pods, not one in each cluster' },
  follow: { type: 'boolean', short: 'f', description: 'Keep printing, through outages and from new pods' },
  previous: { type: 'boolean', short: 'p', description: "The log from before the container's last restart" },
  since: { type: 'string', description: 'Only lines newer than this, such as 5m' },
  sinceTime: { type: 'string', description: 'Only lines from this time on, such as 2026-01-31T10:00:00Z' },
  tail: { type: 'string', description: 'How many last lines of each log: 10 with -l, otherwise -1 for all' },
  limitBytes: { type: 'string', description: 'At most this many bytes of each log' },
  sortBy: { type: 'string', choices: ['time'], description: 'Merge the logs into one order of time' },
  timestamps: { type: 'boolean', description: 'Put its time before each line' },
  prefix: { type: 'boolean', description: 'Put cluster, pod and container before each line (default: true)' },
  maxLogRequests: {
    type: 'string',
    description: 'How many logs may be open at once: 100 with -f, otherwise 5',
  },
  insecureSkipTlsVerifyBackend: {
    type: 'boolean',
    description: "Have API servers not check their kubelets' certificates",
  },
  ...selectionOptions,
  timeout: { type: 'string', default: '10s', description: 'How long one cluster may make no progress' },
} as const;

export type LogsFlags = Flags<typeof options>;

export const logsCommand = {
  name: 'logs',
  group: 'read',
  description: 'Print the logs of pods in every cluster',
  operands: { usage: '[POD | TYPE/NAME] [CONTAINER]', min: 0, max: 2 },
  options,
  examples: [
    ['logs web-0 -n shop', "One pod's log, wherever it is"],
    ['logs deploy/web --all-pods --tail 20 --sort-by time', "A Deployment's last lines, as one timeline"],
    ['logs -l app=web --since 5m --tail=-1', 'The last five minutes of an app'],
    ["logs -l app=web -f --clusters 'eu-*'", 'Follow it in some clusters'],
  ],
} satisfies CommandSpec;
