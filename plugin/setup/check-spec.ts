import type { MemberClusterSpec } from '../../shared/api/member-cluster.ts';
import { agent, membersGroup, queryGroup, protectedNamespaces } from '../../shared/api/names.ts';
import { formatSeconds, parseDuration } from '../../shared/time/duration.ts';
import { maxIntervalMs, minIntervalMs } from '../../shared/time/timers.ts';
import { checkHubUrl, checkImage, checkName, dnsNamePattern, refuse, sortedSet } from './check-input.ts';
import { extractCertificates } from './extract-certificates.ts';

/**
 * A rule on a group's `*` covers its subresources. Of the built-in groups only core has ones that act on a GET,
 * and `escalate`, `bind` and `impersonate` are verbs of their own. Add-ons can have any: these are known to.
 */
const unsafeGroups: [groups: string[], opens: string][] = [
  [['core', 'v1'], 'Secrets, exec and the proxy to nodes'],
  [[membersGroup, queryGroup], 'the other clusters of a fleet'],
  [['cluster.karmada.io', 'search.karmada.io'], 'a proxy to other clusters'],
  [['subresources.kubevirt.io'], 'the consoles of virtual machines'],
  [['image.openshift.io'], 'image pull Secrets'],
];

/**
 * Checks and normalises a cluster's settings, whether they come from flags or from a declared MemberCluster.
 * Unset and empty ones pass as they are.
 */
export function checkSpec(spec: MemberClusterSpec): MemberClusterSpec {
  const {
    hubUrl,
    tunnelUrl,
    hubCA,
    httpsProxy,
    image,
    imagePullSecret,
    readGroups,
    editNamespaces,
    interval,
  } = spec;
  return {
    hubUrl: hubUrl && checkHubUrl(hubUrl, '--hub-url'),
    tunnelUrl: tunnelUrl && checkHubUrl(tunnelUrl, '--tunnel-url'),
    hubCA: hubCA && extractCertificates(hubCA, "the MemberCluster's hubCA"),
    httpsProxy: httpsProxy && parseProxy(httpsProxy).url,
    image: image && checkImage(image),
    imagePullSecret: imagePullSecret && checkPullSecret(imagePullSecret),
    readGroups: readGroups && sortedSet(readGroups.map(checkReadGroup)),
    editNamespaces: editNamespaces && sortedSet(editNamespaces.map(checkEditNamespace)),
    interval: interval && checkInterval(interval),
  };
}

export type ProxyLogin = Record<'username' | 'password', string>;

/** Takes the login out of a proxy's URL. No message repeats the text. */
export function parseProxy(text: string): { url: string; login?: ProxyLogin } {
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

function checkEditNamespace(namespace: string): string {
  if (!protectedNamespaces.includes(namespace)) return checkName(namespace, 'namespace');
  refuse(`--edit-namespaces cannot have ${namespace}, on which the cluster's security rests; leave it out`);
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
