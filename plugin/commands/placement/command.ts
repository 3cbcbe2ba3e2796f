import { type CommandSpec, type Flags, selectionOptions } from '../../cli/command.ts';

const { clusters, excludeClusters, clusterSelector } = selectionOptions;

const operands = { usage: 'NAME', min: 1, max: 1, of: 'placements' } as const;

const waitOptions = {
  wait: { type: 'boolean', description: 'Wait until this change is Ready in every cluster' },
  timeout: { type: 'string', default: '5m', description: 'How long --wait waits; 0 for no limit' },
} as const;

const applyOptions = {
  filename: { type: 'list', short: 'f', description: 'A file or directory of manifests, or - for stdin' },
  kustomize: { type: 'string', short: 'k', description: 'A kustomization directory, in place of -f' },
  recursive: { type: 'boolean', short: 'R', description: 'Read subdirectories too' },
  name: { type: 'string', description: "The Placement's name. Needed to delete objects that left the files" },
  clusters,
  excludeClusters,
  clusterSelector,
  allClusters: { type: 'boolean', description: 'Drop the stored names, selector and exclusions' },
  divide: {
    type: 'boolean',
    description: 'Split the replicas between the clusters; --divide=false ends that',
  },
  weights: { type: 'list', description: 'Divide by weight, such as eu-1=2,us-1=1; other clusters get none' },
  failoverAfter: {
    type: 'string',
    description: 'Move replicas from a cluster that is down this long, or never',
  },
  validate: {
    type: 'boolean',
    description: 'Have the chosen members check the manifests first (default: true)',
  },
  dryRun: { type: 'boolean', description: 'Check and print the Placement, and change nothing' },
  diff: {
    type: 'boolean',
    description: 'Show what would change, and change nothing; exit 4 if anything would',
  },
  offline: {
    type: 'boolean',
    description: 'With --dry-run: use the files and flags alone, and ask no cluster',
  },
  ...waitOptions,
} as const;

export type ApplyFlags = Flags<typeof applyOptions>;

export const applyCommand = {
  name: 'apply',
  group: 'place',
  description: 'Keep manifests applied in the chosen clusters, as a Placement',
  options: applyOptions,
  examples: [
    ['apply -f web.yaml --cluster-selector env=prod --wait', 'Run a copy in every production cluster'],
    ['apply -f web.yaml --weights eu-1=2,us-1=1', 'Split the replicas two to one'],
    ['apply -k overlays/prod --diff', 'See what a kustomization would change in each cluster'],
    ['apply -f web/ --name web', 'Update it, keep its clusters, and delete what left the files'],
  ],
} satisfies CommandSpec;

const placementsOptions = {
  allNamespaces: { type: 'boolean', short: 'A', description: 'Those of every namespace' },
  output: { type: 'string', short: 'o', choices: ['json', 'yaml'], description: 'The output format' },
} as const;

export type PlacementsFlags = Flags<typeof placementsOptions>;

export const placementsCommand = {
  name: 'placements',
  group: 'place',
  description: 'Show where each Placement runs, and how much of it is ready',
  operands: { usage: '[NAME...]', min: 0, max: Infinity, of: 'placements' },
  options: placementsOptions,
  examples: [
    ['placements -A', 'Every Placement, cluster by cluster'],
    ['placements web -o json', 'One Placement, for a script'],
  ],
} satisfies CommandSpec;

const rebalanceOptions = {
  yes: { type: 'boolean', short: 'y', description: 'Do not ask before rolling back copies that are newer' },
  ...waitOptions,
} as const;

export type RebalanceFlags = Flags<typeof rebalanceOptions>;

export const rebalanceCommand = {
  name: 'rebalance',
  group: 'place',
  description: "Choose a Placement's clusters and split its replicas afresh",
  operands,
  options: rebalanceOptions,
  examples: [['rebalance web --wait', 'Give a cluster that has joined its share']],
} satisfies CommandSpec;

export const pauseCommand = {
  name: 'pause',
  group: 'place',
  description: "Stop the hub's writes for a Placement, so that your edits stay",
  operands,
  options: {},
  examples: [['pause web -n shop', 'Stop repairs, updates, moves and removals during an incident']],
} satisfies CommandSpec;

export type ResumeFlags = Flags<typeof waitOptions>;

export const resumeCommand = {
  name: 'resume',
  group: 'place',
  description: 'Let the hub write for a paused Placement again',
  operands,
  options: waitOptions,
  examples: [
    ['resume web -n shop --wait', 'Undo the edits made during the pause, and wait until it is Ready'],
  ],
} satisfies CommandSpec;
