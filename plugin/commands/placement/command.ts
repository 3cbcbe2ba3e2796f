import type { CommandSpec } from '../../cli/command.ts';
import { applyOptions, placementsOptions, rebalanceOptions, waitOptions } from './options.ts';

const operands = { usage: 'NAME', min: 1, max: 1, of: 'placements' } as const;

export const applyCommand = {
  name: 'apply',
  description: 'Keep manifests applied in the chosen clusters, as a Placement',
  options: applyOptions,
  examples: [
    ['apply -f web.yaml --cluster-selector env=prod --wait', 'Run a copy in every production cluster'],
    ['apply -f web.yaml --weights eu-1=2,us-1=1', 'Split the replicas two to one'],
    ['apply -k overlays/prod --diff', 'See what a kustomization would change in each cluster'],
    ['apply -f web/ --name web', 'Update it, keep its clusters, and delete what left the files'],
  ],
} satisfies CommandSpec;

export const placementsCommand = {
  name: 'placements',
  description: 'Show where each Placement runs, and how much of it is ready',
  operands: { usage: '[NAME...]', min: 0, max: Infinity, of: 'placements' },
  options: placementsOptions,
  examples: [
    ['placements -A', 'Every Placement, cluster by cluster'],
    ['placements web -o json', 'One Placement, for a script'],
  ],
} satisfies CommandSpec;

export const rebalanceCommand = {
  name: 'rebalance',
  description: "Choose a Placement's clusters and split its replicas afresh",
  operands,
  options: rebalanceOptions,
  examples: [['rebalance web --wait', 'Give a cluster that has joined its share']],
} satisfies CommandSpec;

export const pauseCommand = {
  name: 'pause',
  description: "Stop the hub's writes for a Placement, so that edits in its clusters stay",
  operands,
  options: {},
  examples: [['pause web -n shop', 'Stop repairs, updates, moves and removals during an incident']],
} satisfies CommandSpec;

export const resumeCommand = {
  name: 'resume',
  description: 'Let the hub write for a paused Placement again',
  operands,
  options: waitOptions,
  examples: [
    ['resume web -n shop --wait', 'Undo the edits made during the pause, and wait until it is Ready'],
  ],
} satisfies CommandSpec;
