import { parseDuration } from '../base/duration.ts';
import { FedError } from '../base/errors.ts';
import { parseQuantity } from '../kube/quantity.ts';

/** The data of the hub's ConfigMap, written by `init`. `join` inherits the URL and the image. */
export interface HubSettings {
  hubUrl?: string;
  image?: string;
  remember?: string;
  cacheSize?: string;
  maxSession?: string;
  history?: string;
  storeSize?: string;
  /** `s3://BUCKET/PREFIX`. Without it, each replica uses its directory, and the next three mean nothing. */
  store?: string;
  storeEndpoint?: string;
  storeRegion?: string;
  /** A Secret in the hub's namespace. Without it, the pod's cloud identity signs the requests. */
  storeSecret?: string;
}

/** The data of the agent's ConfigMap, written by `join`. */
export interface AgentSettings {
  name: string;
  hubUrl: string;
  tunnelUrl?: string;
  /** Every CA that the agent trusts for those URLs, in PEM. */
  'ca.crt': string;
  httpsProxy?: string;
  interval?: string;
  /** The Secret with the join token, if not the usual one. Only the Helm chart sets it. */
  joinSecret?: string;
}

/** `resource` is spelled as a user would type it. */
export interface Remembered {
  resource: string;
  fieldSelector: string | undefined;
}

export const defaultRemember =
  'pods,nodes,namespaces,services,deployments,statefulsets,daemonsets,jobs,events:type=Warning';
/** A quarter of the hub's memory limit. */
export const defaultCacheSize = '256Mi';

/** Reads `pods,events:type=Warning`, or `none`. */
export function parseRemember(text: string): Remembered[] {
  if (text === 'none') return [];
  return text.split(',').map((entry) => {
    const [, resource, fieldSelector] =
      /^([a-z0-9][-\w.]*)(?::([\w.]+!?=[-\w.]*))?$/i.exec(entry.trim()) ?? [];
    if (!resource) {
      throw new FedError(
        'Usage',
        `--remember: "${entry}" is not a resource; write it like pods,events:type=Warning, or none`,
      );
    }
    if (/^secrets?(\.v1)?\.?$/i.test(resource)) {
      throw new FedError('Usage', '--remember: the hub never keeps Secrets; leave them out');
    }
    return { resource, fieldSelector };
  });
}

/** Reads a size as Kubernetes writes it: `512Mi`, `1G`, or bytes. Anything else, and zero, is undefined. */
export function parseSize(text: string): number | undefined {
  // `K` and `ki` are no Kubernetes units, but a stored setting may have them.
  const quantity = text.replace(/K$/, 'k').replace(/ki$/, 'Ki');
  const bytes = /^\d+(\.\d+)?([kKMG]i?)?$/.test(text) ? Math.floor(parseQuantity(quantity) ?? 0) : 0;
  return bytes >= 1 ? bytes : undefined;
}

export function parseCacheSize(text: string): number {
  const bytes = parseSize(text);
  if (bytes) return bytes;
  throw new FedError(
    'Usage',
    `--cache-size: "${text}" is not a size; write it like 256Mi, or use --remember none`,
  );
}

/** The longest that a stream stays open, which bounds how long it can outlast a revoked login. */
export const defaultMaxSession = '4h';

export const shortestSessionMs = 1000;
/** A week. A timer cannot hold more than 24 days. */
export const longestSessionMs = 168 * 3_600_000;

/** Reads `init --max-session`, in milliseconds. */
export function parseMaxSession(text: string): number {
  const ms = parseDuration(text, '--max-session');
  if (ms >= shortestSessionMs && ms <= longestSessionMs) return ms;
  throw new FedError('Usage', `--max-session must be from 1s to 168h, not ${text}`);
}

export const defaultIntervalMs = 2500;
export const minIntervalMs = 1000;
export const maxIntervalMs = 3_600_000;

export function intervalMsOf(setting: string | undefined): number {
  if (!setting) return defaultIntervalMs;
  return Math.min(Math.max(parseDuration(setting, 'interval'), minIntervalMs), maxIntervalMs);
}
