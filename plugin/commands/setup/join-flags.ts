import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { queryGroup } from '../../../shared/api/endpoints.ts';
import type { MemberCluster, MemberClusterSpec } from '../../../shared/api/member-cluster.ts';
import { agent, apiVersion, hub, membersGroup, protectedNamespaces } from '../../../shared/api/names.ts';
import { maxIntervalMs, minIntervalMs } from '../../../shared/api/settings.ts';
import { formatSeconds, parseDuration } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { labelKeyPattern, labelValuePattern } from '../../../shared/kube/selectors.ts';
import { flagName, type Values } from '../../cli/command.ts';
import { checkName, dnsNamePattern, refuse, sortedSet } from '../../cli/input.ts';
import type { joinOptions } from './command.ts';
import { checkHubUrl, checkImage } from './hub-settings.ts';

/** A merge patch of one level: null removes a field, and one that is left out is kept. */
type Changes<T> = { [K in keyof T]?: T[K] | null };

type ProxyLogin = Record<'username' | 'password', string>;

export interface JoinChanges {
  spec: Changes<MemberClusterSpec>;
  labels: Changes<Record<string, string>>;
  proxyLogin?: ProxyLogin;
}

/**
 * A rule on a group's `*` covers its subresources, and these groups are known to have ones that act on a GET. No other
 * built-in group does, and `escalate`, `bind` and `impersonate` are verbs of their own.
 */
export const unsafeGroups: [groups: string[], opens: string][] = [
  [['core', 'v1'], 'Secrets, exec and the proxy to nodes'],
  [[membersGroup, queryGroup], 'the other clusters of a fleet'],
  [['cluster.karmada.io', 'search.karmada.io'], 'a proxy to other clusters'],
  [['subresources.kubevirt.io'], 'the consoles of virtual machines'],
  [['image.openshift.io'], 'image pull Secrets'],
];

export async function readJoinFlags(flags: Values<typeof joinOptions>): Promise<JoinChanges> {
  if (flags.memberContext === '')
    refuse("--member-context is empty; name the member's context, or leave it out");
  checkContextsFlags(flags);
  if (flags.offline) checkOffline(flags);
  else if (flags.for && !flags.dryRun) refuse('--for chooses what --dry-run prints; add --dry-run');
  const spec = checkSpec({ ...flags, hubCA: flags.hubCa && (await readCertificates(flags.hubCa)) });
  const given = (Object.entries(spec) as [string, string | string[] | undefined][]).flatMap(([key, value]) =>
    value === undefined ? [] : [[key, value.length > 0 ? value : null]],
  );
  return {
    spec: Object.fromEntries(given) as JoinChanges['spec'],
    labels: Object.fromEntries((flags.labels ?? []).map(parseLabel)),
    proxyLogin: flags.httpsProxy ? parseProxy(flags.httpsProxy).login : undefined,
  };
}

function checkContextsFlags(flags: Values<typeof joinOptions>): void {
  const [misplaced, why] = flags.contexts
    ? ([
        ['memberContext', 'replace', 'offline', 'for'],
        'is for one cluster; give its NAME in place of --contexts',
      ] as const)
    : ([['excludeClusters', 'output'], 'goes only with --contexts; leave it out'] as const);
  for (const key of misplaced) if (flags[key]) refuse(`--${flagName(key)} ${why}`);
  if (flags.timeout && !flags.contexts && !flags.memberContext)
    refuse('--timeout goes only with --contexts or --member-context; leave it out');
}

function checkOffline(flags: Values<typeof joinOptions>): void {
  for (const key of ['memberContext', 'replace'] as const) {
    if (flags[key]) refuse(`--offline only prints, and asks no cluster; leave out --${flagName(key)}`);
  }
  if (flags.for === 'control-plane') return;
  if (!flags.hubCa) {
    refuse(
      `--offline needs the hub's CA as --hub-ca FILE; save it with: kubectl -n ${hub.namespace} get configmap ${hub.ca} -o jsonpath='{.data.ca\\.crt}' > FILE`,
    );
  }
  if (!flags.hubUrl) refuse('--offline needs --hub-url URL, the address at which the agent reaches the hub');
}

export function declare(
  name: string,
  stored: MemberCluster | undefined,
  changes: JoinChanges,
): MemberCluster {
  const labels = withChanges(stored?.metadata.labels, changes.labels);
  return {
    apiVersion,
    kind: 'MemberCluster',
    metadata: { name, ...(Object.keys(labels).length > 0 && { labels }) },
    spec: withChanges(stored?.spec, changes.spec),
  };
}

/** The result has its fields in a fixed order, so that it prints the same before and after it is stored. */
function withChanges<T extends object>(stored: T | undefined, changes: Changes<T>): T {
  const entries = Object.entries({ ...stored, ...changes }).filter(([, value]) => value !== null);
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1))) as T;
}

export function parseLabel(text: string): [key: string, value: string | null] {
  const [, key = '', value] = /^([^=]+)(?:=(.*)|-)$/.exec(text) ?? [];
  if (labelKeyPattern.test(key) && labelValuePattern.test(value ?? '')) return [key, value ?? null];
  refuse(`--labels: "${text}" is not a label; write env=prod to set one, or env- to remove it`);
}

async function readCertificates(file: string): Promise<string> {
  // A key that is pasted where the path belongs must not be printed.
  if (/-----BEGIN|LS0tLS1CRUdJTi/.test(file)) refuse('--hub-ca takes the path of a file, not its contents');
  const bytes = await readFile(file).catch((cause: Error) => {
    throw new FedError('BadConfig', `cannot read --hub-ca: ${cause.message}; name a PEM file`, { cause });
  });
  return extractCertificates(legacyHookDecode(bytes), file);
}

/**
 * Checks and normalises a cluster's settings, whether they come from flags or from a declared MemberCluster.
 * Unset and empty ones pass as they are.
 */
export function checkSpec(spec: MemberClusterSpec): MemberClusterSpec {
  return {
    hubUrl: spec.hubUrl && checkHubUrl(spec.hubUrl, '--hub-url'),
    tunnelUrl: spec.tunnelUrl && checkHubUrl(spec.tunnelUrl, '--tunnel-url'),
    hubCA: spec.hubCA && extractCertificates(spec.hubCA, "the MemberCluster's hubCA"),
    httpsProxy: spec.httpsProxy && parseProxy(spec.httpsProxy).url,
    image: spec.image && checkImage(spec.image),
    imagePullSecret: spec.imagePullSecret && checkPullSecret(spec.imagePullSecret),
    readGroups: spec.readGroups && sortedSet(spec.readGroups.map(checkReadGroup)),
    editNamespaces: checkNamespaces(spec.editNamespaces, '--edit-namespaces'),
    debugNamespaces: checkNamespaces(spec.debugNamespaces, '--debug-namespaces'),
    interval: spec.interval && checkInterval(spec.interval),
  };
}

/** Takes the login out of a proxy's URL. No message repeats the text. */
function parseProxy(text: string): { url: string; login?: ProxyLogin } {
  const url = URL.parse(text);
  const advice =
    'like http://USER:PASSWORD@proxy.example.com:3128, with % / ? # in the login percent-encoded';
  if (!url || !/^https?:$/.test(url.protocol) || url.pathname !== '/' || url.search || url.hash) {
    refuse(`--https-proxy must be a URL ${advice}`);
  }
  if (!url.username && !url.password) return { url: url.origin };
  try {
    const login = { username: decodeURIComponent(url.username), password: decodeURIComponent(url.password) };
    return { url: url.origin, login };
  } catch {
    refuse(`--https-proxy has a stray % in its login; write it ${advice}`);
  }
}

function checkReadGroup(group: string): string {
  const opens = group.includes('*')
    ? 'Secrets'
    : unsafeGroups.find(([groups]) => groups.includes(group))?.[1];
  const advice = 'name groups like cert-manager.io';
  if (opens) refuse(`--read-groups cannot have "${group}", which would open ${opens}; ${advice}`);
  if (!dnsNamePattern.test(group))
    refuse(`--read-groups: "${group}" is not an API group; ${advice}, with no version`);
  return group;
}

function checkNamespaces(namespaces: string[] | undefined, flag: string): string[] | undefined {
  const unsafe = namespaces?.find((namespace) => protectedNamespaces.includes(namespace));
  if (unsafe) refuse(`${flag} cannot have ${unsafe}, on which the cluster's security rests; leave it out`);
  return namespaces && sortedSet(namespaces.map((namespace) => checkName(namespace, 'namespace')));
}

function checkPullSecret(name: string): string {
  if (dnsNamePattern.test(name)) return name;
  refuse(`--image-pull-secret: "${name}" is not a Secret's name; name one in namespace ${agent.namespace}`);
}

function checkInterval(interval: string): string {
  const ms = parseDuration(interval, '--interval');
  if (ms >= minIntervalMs && ms <= maxIntervalMs) return interval;
  refuse(
    `--interval must be from ${formatSeconds(minIntervalMs)} to ${formatSeconds(maxIntervalMs)}, not ${interval}`,
  );
}

/** The certificates in PEM text, encoded again, so that nothing else in it, such as a private key, is passed on. */
export function extractCertificates(text: string, source: string): string {
  const blocks = [...text.matchAll(/-----BEGIN CERTIFICATE-----([^-]*)/g)];
  if (blocks.length === 0) {
    const advice = text.includes('PRIVATE KEY-----')
      ? "it holds a private key, so give the CA's certificate instead"
      : 'convert a binary one with: openssl x509 -inform der -in FILE';
    throw new FedError('BadConfig', `${source} holds no PEM certificate; ${advice}`);
  }
  const certificates = blocks.map(([, base64 = ''], index) => {
    try {
      return new X509Certificate(Buffer.from(base64, 'base64')).toString();
    } catch (cause) {
      const message = `certificate ${index + 1} in ${source} is damaged or cut short; export it again`;
      throw new FedError('BadConfig', message, { cause });
    }
  });
  return [...new Set(certificates)].join('');
}
