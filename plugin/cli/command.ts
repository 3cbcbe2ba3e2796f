/** What a command is, and the flags that several share. Every start loads this module, so it imports only types. */
import type { Outcome } from './results.ts';

export interface Option {
  /** A repeated flag takes its last value, except a `list`, whose values add up. */
  type: 'string' | 'boolean' | 'list';
  description: string;
  short?: string;
  choices?: readonly string[];
  /** What the shell offers for a value that is not limited to `choices`. */
  suggestions?: readonly string[];
  default?: string;
  /** Keeps the commas in a list's values. Other lists are split at commas, and `--flag=` gives an empty one. */
  verbatim?: boolean;
  /** The value is `TYPE/NAME`, for shell completion. */
  namesObject?: boolean;
}

/** The keys are in camel case: `dryRun` is `--dry-run`. */
export type Options = Record<string, Option>;

type Value<O extends Option> = O extends { type: 'boolean' }
  ? boolean
  : O extends { type: 'list' }
    ? string[]
    : O extends { choices: readonly (infer Choice)[] }
      ? Choice
      : string;

/** A flag that was not given is undefined, unless it has a default. */
export type Values<O extends Options> = { [K in keyof O]?: Value<O[K]> } & {
  [K in keyof O as O[K] extends { default: string } ? K : never]: Value<O[K]>;
};

export type Flags<O extends Options = Record<never, Option>> = Values<O> & Values<typeof connectionOptions>;

/** The headings under which help lists the commands, in its order. */
export const commandGroups = {
  incident: 'Work on an incident',
  read: 'Read objects',
  health: "Check the fleet's health",
  place: 'Place workloads',
  setup: 'Set up the fleet',
  other: 'Other commands',
} as const;

/** A command's flags and help, as plain data. Parsing, help and completion need nothing else. */
export interface CommandSpec<O extends Options = Options> {
  name: string;
  group: keyof typeof commandGroups;
  description: string;
  operands?: {
    usage: string;
    min: number;
    max: number;
    /** The words that the first one may be, for shell completion. */
    first?: readonly string[];
    /** What they name, for shell completion. */
    of?: 'objects' | 'clusters' | 'placements';
  };
  options: O;
  /** The arguments after `kubectl fed`, and what they do. */
  examples: [args: string, description: string][];
}

type Run<O extends Options> = (flags: Flags<O>, operands: string[]) => Promise<Outcome>;

export interface Command extends CommandSpec {
  run: Run<Options>;
}

/** Pairs a command with its code, which `load` imports only when the command runs. */
export function implement<O extends Options>(
  spec: CommandSpec<O>,
  load: (flags: Flags<O>) => Promise<NoInfer<Run<O>>>,
): Command {
  const run: Run<O> = async (flags, operands) => (await load(flags))(flags, operands);
  return { ...spec, run: run as Run<Options> };
}

export function flagName(key: string): string {
  return key.replaceAll(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

/** kubectl parses nothing for a plugin, so every command takes its connection flags itself. */
export const connectionOptions = {
  kubeconfig: { type: 'string', description: 'The kubeconfig file' },
  context: {
    type: 'string',
    description: "The control plane's context (default: $KUBECTL_FED_CONTEXT, then the current one)",
  },
  namespace: { type: 'string', short: 'n', description: 'The namespace, in every cluster' },
  cluster: { type: 'string', description: "The control plane's cluster entry in the kubeconfig" },
  user: { type: 'string', description: 'The user entry in the kubeconfig' },
  server: { type: 'string', short: 's', description: "The address of the control plane's API server" },
  token: { type: 'string', description: 'A bearer token to log in with' },
  certificateAuthority: { type: 'string', description: 'A file with the CA certificates to trust' },
  clientCertificate: { type: 'string', description: 'A certificate file to log in with' },
  clientKey: { type: 'string', description: "That certificate's key file" },
  tlsServerName: { type: 'string', description: "The name to expect in the server's certificate" },
  insecureSkipTlsVerify: { type: 'boolean', description: "Do not check the server's certificate" },
  as: { type: 'string', description: 'A user to impersonate' },
  asUid: { type: 'string', description: 'A UID to impersonate' },
  asGroup: { type: 'list', verbatim: true, description: 'A group to impersonate; repeat it for more' },
  requestTimeout: {
    type: 'string',
    description: 'How long the control plane may stay silent; 0 for no limit (default: 15s)',
  },
  cacheDir: { type: 'string', description: 'Accepted for kubectl aliases; nothing is cached on disk' },
} as const;

export const selectionOptions = {
  clusters: { type: 'list', description: "Only these clusters: names, or patterns such as 'eu-*'" },
  excludeClusters: { type: 'list', description: 'Not these clusters: names or patterns' },
  clusterSelector: { type: 'string', description: 'Only clusters with these labels, such as env=prod' },
  contexts: {
    type: 'list',
    description: "Use no hub, and read these kubeconfig contexts: names, or patterns such as 'prod-*'",
  },
} as const;

/** For commands that print a column of clusters. Pass the flags to `ClusterColumns`. */
export const clusterColumnOptions = {
  clusterLabelColumns: { type: 'list', description: 'Add a column for each of these labels of the clusters' },
} as const;

/** For commands that can answer from the hub's history. Pass the flags to `readMoment`. */
export const pastOptions = {
  at: {
    type: 'string',
    suggestions: ['5m', '15m', '1h'],
    description: "Answer from the hub's history, as of a time such as 15m (ago) or 2027-01-02T10:00:00Z",
  },
} as const;

/** The flags of `problems` and `find`, which read every namespace unless one is given. */
export const scanOptions = {
  allNamespaces: { type: 'boolean', short: 'A', description: 'Read every namespace, which is the default' },
  ...clusterColumnOptions,
  noHeaders: { type: 'boolean', description: 'Print the table without headers' },
  maxStale: {
    type: 'string',
    default: '24h',
    description: 'How old last-known rows may be; 0 for live rows only',
  },
  ...selectionOptions,
  timeout: { type: 'string', default: '10s', description: 'How long one cluster may make no progress' },
} as const;

/** What `get -o` takes. A word after `=` stands for the format's argument. */
export const outputFormats = [
  'wide',
  'json',
  'yaml',
  'name',
  'custom-columns=SPEC',
  'custom-columns-file=FILE',
  'jsonpath=TEMPLATE',
  'jsonpath-file=FILE',
  'jsonpath-as-json=TEMPLATE',
  'go-template=TEMPLATE',
  'go-template-file=FILE',
];

export const outputFormatsInWords = `${outputFormats.slice(0, -1).join(', ')} or ${outputFormats.at(-1)}`;

export const targetOperands = {
  usage: 'TYPE[,TYPE...] [NAME...] or TYPE/NAME...',
  min: 1,
  max: Infinity,
  of: 'objects',
} as const;

/** The flags with which `get` and `watch` choose objects and print them. */
export const rowOptions = {
  allNamespaces: { type: 'boolean', short: 'A', description: 'Read every namespace' },
  selector: { type: 'string', short: 'l', description: 'Only objects with these labels, such as app=web' },
  fieldSelector: {
    type: 'string',
    description: 'Only objects with these fields, such as status.phase=Failed',
  },
  output: { type: 'string', short: 'o', description: outputFormatsInWords },
  template: { type: 'string', description: 'The template or file for -o; alone, a Go template' },
  allowMissingTemplateKeys: {
    type: 'boolean',
    description: 'A key that a template does not find is no error (default: true)',
  },
  labelColumns: { type: 'list', short: 'L', description: 'Add a column for each of these labels' },
  ...clusterColumnOptions,
  showLabels: { type: 'boolean', description: 'Add a column with all labels' },
  showKind: { type: 'boolean', description: 'Put the kind before each name' },
  noHeaders: { type: 'boolean', description: 'Print tables without headers' },
  showManagedFields: { type: 'boolean', description: 'Keep managedFields in objects' },
  ...selectionOptions,
  timeout: { type: 'string', default: '10s', description: 'How long one cluster may make no progress' },
} as const;

/** The flags of `watch` that also go with `get -w`. */
export const watchOptions = {
  watchOnly: { type: 'boolean', description: 'Watch for changes, without the current rows' },
  outputWatchEvents: {
    type: 'boolean',
    description: 'In a watch, show ADDED, MODIFIED or DELETED for each row',
  },
  timestamps: { type: 'boolean', description: 'In a watch, show when each change arrived' },
} as const;
