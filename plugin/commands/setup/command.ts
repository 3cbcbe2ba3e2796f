import { defaultCacheSize, defaultMaxSession, defaultRemember } from '../../../shared/api/settings.ts';
import { defaultHistory, defaultStoreSize, directoryStore } from '../../../shared/api/store-settings.ts';
import type { CommandSpec } from '../../cli/command.ts';

export const defaultTokenTtl = '24h';
export const defaultMaxUses = '1000';

export const defaultJoinTimeout = '10m';
export const defaultRolloutTimeout = '3m';

const yes = { type: 'boolean', short: 'y', description: 'Do not ask' } as const;

const operands = { usage: 'NAME', min: 1, max: 1, of: 'clusters' } as const;

export const initOptions = {
  image: { type: 'string', description: 'The image of hub and agents' },
  externalHub: { type: 'string', description: 'HOST:PORT of the API listener of a hub that runs elsewhere' },
  hubUrl: { type: 'string', description: 'The https URL at which agents reach the hub' },
  expose: {
    type: 'string',
    choices: ['loadbalancer', 'none'],
    description: 'Give agents a load balancer, whose address is the hub URL unless one is set',
  },
  serviceAnnotation: {
    type: 'list',
    verbatim: true,
    description:
      "An annotation to set on the agents' Service, as key=value, or to remove, as key-; repeat it for more",
  },
  servicePort: { type: 'string', description: "The port of the agents' Service (at first: 443)" },
  apiPort: {
    type: 'string',
    description: "The pods' port for the API server (at first: 10250, or 8445 with --host-network)",
  },
  hostNetwork: {
    type: 'boolean',
    description:
      "Run the hub on its nodes' network, for an API server that cannot reach pods; =false undoes it",
  },
  remember: {
    type: 'string',
    description: `The resources to keep last-known data of, or none (at first: ${defaultRemember.replaceAll(',', ', ')})`,
  },
  cacheSize: {
    type: 'string',
    description: `The hub's memory for that data (at first: ${defaultCacheSize})`,
  },
  history: {
    type: 'string',
    description: `How far back changes of that data are kept; 0 for none (at first: ${defaultHistory})`,
  },
  storeSize: {
    type: 'string',
    description: `The most that the stored data may take, per replica (at first: ${defaultStoreSize})`,
  },
  store: {
    type: 'string',
    description: `Where it is stored: s3://BUCKET/PREFIX, or ${directoryStore} for each pod's own (at first: ${directoryStore})`,
  },
  storeEndpoint: { type: 'string', description: "The URL of the bucket's service, if not Amazon S3" },
  storeRegion: { type: 'string', description: "The bucket's region" },
  storeSecret: {
    type: 'string',
    description: "A Secret in fed-system with the bucket's credentials, in place of the pod's cloud identity",
  },
  maxSession: {
    type: 'string',
    description: `How long a watch, log, exec or port-forward may stay open (at first: ${defaultMaxSession})`,
  },
  timeout: {
    type: 'string',
    default: defaultRolloutTimeout,
    description: 'How long to wait for the load balancer, and for the hub; 0 for no limit',
  },
  dryRun: { type: 'boolean', description: 'Print the manifest and change nothing' },
  offline: { type: 'boolean', description: 'With --dry-run: use the flags alone, and ask no cluster' },
} as const;

export const initCommand = {
  name: 'init',
  group: 'setup',
  description: 'Install or upgrade the hub in the control plane',
  options: initOptions,
  examples: [
    ['init --image IMAGE --expose loadbalancer', 'Install the hub behind a load balancer'],
    ['init --image NEW_IMAGE', 'Upgrade it, and keep the other settings'],
    ['init --store s3://BUCKET/fed --store-secret fed-store', 'Keep last-known data in a bucket'],
    ['init --image IMAGE --hub-url URL --dry-run', 'Print the manifest, for GitOps'],
  ],
} satisfies CommandSpec;

export const joinOptions = {
  memberContext: { type: 'string', description: "Apply the manifest to this context's cluster" },
  contexts: {
    type: 'list',
    description:
      "In place of NAME: join or upgrade these contexts' clusters; names, or patterns such as 'prod-*'",
  },
  excludeClusters: { type: 'list', description: 'With --contexts: not these contexts; names or patterns' },
  timeout: {
    type: 'string',
    description: `How long to wait for each new agent; 0 for no limit (default: ${defaultRolloutTimeout}, or ${defaultJoinTimeout} with --contexts)`,
  },
  output: {
    type: 'string',
    short: 'o',
    choices: ['json', 'yaml'],
    description: 'With --contexts: the output format',
  },
  labels: { type: 'list', description: 'Labels to set, as key=value, or to remove, as key-' },
  readGroups: {
    type: 'list',
    description: 'All the API groups that the fleet may read beyond the view role',
  },
  editNamespaces: {
    type: 'list',
    description: 'All the namespaces in which the fleet has the edit role, which also opens their Secrets',
  },
  debugNamespaces: {
    type: 'list',
    description:
      'All the namespaces in which the fleet may exec, port-forward and debug, which also opens their Secrets',
  },
  hubUrl: { type: 'string', description: "The hub's https URL, if not the one given to init" },
  tunnelUrl: { type: 'string', description: 'An https URL for the tunnel alone' },
  hubCa: {
    type: 'string',
    description:
      "A PEM file with the CA of an ingress in front of the hub; with --offline, the hub's own too",
  },
  httpsProxy: {
    type: 'string',
    description: 'A proxy on the way to the hub: http://USER:PASSWORD@HOST:PORT',
  },
  image: { type: 'string', description: "The agent's image, if not the one given to init" },
  imagePullSecret: {
    type: 'string',
    description: "A Secret in the member's fed-agent namespace to pull with",
  },
  interval: { type: 'string', description: 'The time between heartbeats, from 1s to 1h (default: 2.5s)' },
  replace: {
    type: 'boolean',
    description: "Give the name to a rebuilt cluster, and revoke the old one's key",
  },
  yes: { ...yes, description: 'Do not ask before dropping an edit namespace that Placements use' },
  dryRun: { type: 'boolean', description: 'Print the manifest without its Secrets, and change nothing' },
  offline: { type: 'boolean', description: 'A dry run from the flags alone, which asks no cluster' },
  for: {
    type: 'string',
    choices: ['member', 'control-plane'],
    description: 'With --dry-run: whose manifest to print (default: member)',
  },
} as const;

export const joinCommand = {
  name: 'join',
  group: 'setup',
  description: 'Add clusters to the fleet, upgrade them, or change their settings',
  operands: { ...operands, usage: '[NAME]', min: 0 },
  options: joinOptions,
  examples: [
    ['join eu-1 --member-context eu-1 --labels env=prod', 'Add a cluster and install its agent'],
    ["join --contexts 'prod-*'", 'Join or upgrade many clusters, and wait for their agents'],
    ['join eu-1 > eu-1.yaml', "Print the agent's manifest, to apply in the member"],
    ['join eu-1 --member-context eu-1 --read-groups=', 'Clear one setting, and keep the others'],
    ['join eu-1 --dry-run --for control-plane', 'Print the MemberCluster, for GitOps'],
    ['join eu-1 --offline --hub-ca ca.crt --hub-url URL --image IMAGE', 'Render with no control plane'],
  ],
} satisfies CommandSpec;

export const tokenOptions = {
  ttl: { type: 'string', description: `How long the token stays good (default: ${defaultTokenTtl})` },
  reusable: { type: 'boolean', description: 'Make a token that enrols many new clusters, and take no NAME' },
  clusters: {
    type: 'list',
    description: "With --reusable: the names that it may enrol, or patterns such as 'store-*'",
  },
  labels: { type: 'list', description: 'With --reusable: labels for each new cluster, as key=value' },
  editNamespaces: {
    type: 'list',
    description: "With --reusable: the edit namespaces that the members' manifest has, for Placements",
  },
  debugNamespaces: {
    type: 'list',
    description: "With --reusable: the debug namespaces that the members' manifest has",
  },
  maxUses: {
    type: 'string',
    description: `With --reusable: how many clusters it may enrol (default: ${defaultMaxUses})`,
  },
  list: { type: 'boolean', description: 'List the reusable tokens' },
  output: {
    type: 'string',
    short: 'o',
    choices: ['json', 'yaml'],
    description: 'With --list: the output format',
  },
  revoke: { type: 'string', description: 'The ID of a reusable token to end; its clusters stay joined' },
} as const;

export const tokenCommand = {
  name: 'token',
  group: 'setup',
  description: 'Make a join token, or list or revoke the reusable ones',
  operands: { ...operands, usage: '[NAME]', min: 0 },
  options: tokenOptions,
  examples: [
    ['token eu-1 --ttl 1h | kubectl --context eu-1 apply -f -', "Let eu-1's agent join"],
    [
      "token --reusable --clusters 'store-*' --labels tier=edge --max-uses 200",
      'Let 200 new clusters enrol themselves',
    ],
    ['token --list', 'See the reusable tokens, and how far each is used'],
    ['token --revoke 3fa81c07d2', 'End one of them'],
  ],
} satisfies CommandSpec;

export const grantOptions = {
  // These are lists so that a second subject is refused, and does not silently replace the first.
  user: {
    type: 'list',
    verbatim: true,
    description: 'The user to grant to, as the control plane names them',
  },
  group: { type: 'list', verbatim: true, description: 'The group to grant to' },
  serviceaccount: {
    type: 'list',
    verbatim: true,
    description: "The control plane's ServiceAccount to grant to, as NAMESPACE:NAME",
  },
  namespace: { type: 'list', short: 'n', description: 'Only these namespaces (default: all)' },
  clusters: {
    type: 'list',
    description: 'Only these clusters, by exact name (default: all, later ones too)',
  },
  debug: {
    type: 'boolean',
    description:
      "Also allow exec, port-forward and kubectl debug, within each member's --debug-namespaces; this opens their Secrets too, so add -n",
  },
  edit: {
    type: 'boolean',
    description:
      "Also allow writes, within each member's --edit-namespaces, and all that --debug does; this opens their Secrets too, so add -n",
  },
  list: { type: 'boolean', description: 'Show who may do what where, from all RBAC on the control plane' },
  output: {
    type: 'string',
    short: 'o',
    choices: ['wide', 'json', 'yaml'],
    description: 'With --list: the output format',
  },
} as const;

export const grantCommand = {
  name: 'grant',
  group: 'setup',
  description: 'Print the RBAC for using the fleet, or list who has it',
  options: grantOptions,
  examples: [
    ['grant --group sre | kubectl apply -f -', 'Let a group read every cluster'],
    ['grant --user alice -n shop --clusters eu-1,eu-2', 'One namespace in two clusters'],
    ['grant --group oncall --debug -n shop,bank', 'Allow shells in two namespaces, and no other writes'],
    ['grant --list --clusters eu-1', 'See who may do what in one cluster'],
    ['grant --group sre | kubectl delete -f -', 'Take a grant back'],
  ],
} satisfies CommandSpec;

export const unjoinOptions = {
  yes,
  keepWorkloads: { type: 'boolean', description: 'Leave the copies of Placements running in the cluster' },
  force: { type: 'boolean', description: 'Revoke the key at once, and wait for no replacement' },
} as const;

export const unjoinCommand = {
  name: 'unjoin',
  group: 'setup',
  description: 'Remove a cluster from the fleet, and revoke its key',
  operands,
  options: unjoinOptions,
  examples: [['unjoin eu-1', 'Remove eu-1, after asking']],
} satisfies CommandSpec;

export const uninstallOptions = {
  yes,
  purge: {
    type: 'boolean',
    description: "Also delete the CRDs with every MemberCluster and Placement, the CA and the members' keys",
  },
  dryRun: { type: 'boolean', description: 'List what would be deleted, and change nothing' },
  timeout: {
    type: 'string',
    default: '2m',
    description: 'With --purge: how long to wait for the CRDs to go; 0 for no limit',
  },
} as const;

export const uninstallCommand = {
  name: 'uninstall',
  group: 'setup',
  description: "Remove the hub, and leave the members' workloads running",
  options: uninstallOptions,
  examples: [
    ['uninstall', 'Remove the hub, after asking; init brings the fleet back'],
    ['uninstall --purge --dry-run', 'List all that a full removal would delete'],
  ],
} satisfies CommandSpec;
