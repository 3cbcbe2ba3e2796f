import type { CommandSpec } from '../../cli/command.ts';
import {
  grantOptions,
  initOptions,
  joinOptions,
  tokenOptions,
  uninstallOptions,
  unjoinOptions,
} from './options.ts';

const operands = { usage: 'NAME', min: 1, max: 1, of: 'clusters' } as const;

export const initCommand = {
  name: 'init',
  description: 'Install or upgrade the hub in the control plane',
  options: initOptions,
  examples: [
    ['init --image IMAGE --expose loadbalancer', 'Install the hub behind a load balancer'],
    ['init --image NEW_IMAGE', 'Upgrade it, and keep the other settings'],
    ['init --image IMAGE --hub-url URL --dry-run', 'Print the manifest, for GitOps'],
  ],
} satisfies CommandSpec;

export const joinCommand = {
  name: 'join',
  description: 'Add a cluster to the fleet, or change its settings',
  operands,
  options: joinOptions,
  examples: [
    ['join eu-1 --member-context eu-1 --labels env=prod', 'Add a cluster and install its agent'],
    ['join eu-1 > eu-1.yaml', "Print the agent's manifest, to apply in the member"],
    ['join eu-1 --member-context eu-1 --read-groups=', 'Clear one setting, and keep the others'],
    ['join eu-1 --dry-run --for control-plane', 'Print the MemberCluster, for GitOps'],
  ],
} satisfies CommandSpec;

export const tokenCommand = {
  name: 'token',
  description: "Make a one-time join token, and print the member's Secret that holds it",
  operands,
  options: tokenOptions,
  examples: [['token eu-1 --ttl 1h | kubectl --context eu-1 apply -f -', "Let eu-1's agent join"]],
} satisfies CommandSpec;

export const grantCommand = {
  name: 'grant',
  description: 'Print the RBAC that lets a user or a group use the fleet',
  options: grantOptions,
  examples: [
    ['grant --group sre | kubectl apply -f -', 'Let a group read every cluster'],
    ['grant --user alice -n shop --clusters eu-1,eu-2', 'One namespace in two clusters'],
    ['grant --group sre | kubectl delete -f -', 'Take a grant back'],
  ],
} satisfies CommandSpec;

export const unjoinCommand = {
  name: 'unjoin',
  description: 'Remove a cluster from the fleet, and revoke its key',
  operands,
  options: unjoinOptions,
  examples: [['unjoin eu-1', 'Remove eu-1, after asking']],
} satisfies CommandSpec;

export const uninstallCommand = {
  name: 'uninstall',
  description: "Remove the hub from the control plane, and leave the members' workloads running",
  options: uninstallOptions,
  examples: [
    ['uninstall', 'Remove the hub, after asking; init brings the fleet back'],
    ['uninstall --purge --dry-run', 'List all that a full removal would delete'],
  ],
} satisfies CommandSpec;
