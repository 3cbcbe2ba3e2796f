import { type Check, type CheckKey, type Hop, maxTextLength, type Reason, reasonFor } from '../api/checks.ts';
import { bounded } from '../base/byte-streams.ts';
import { formatAge } from '../base/duration.ts';
import { FedError } from '../base/errors.ts';
import { tryParseJson } from '../base/json.ts';
import { abortable, type Runtime, Scope, sleep } from '../base/runtime.ts';
import type { ApiClient } from '../kube/client.ts';
import { builtIn, resourcePath } from '../kube/objects.ts';
import { succeeded } from '../kube/transport.ts';
import { remedyFor } from './remedy.ts';

export function passed(subject: CheckKey, message: string): Check {
  return newCheck('pass', subject, '', message);
}

export function warned(subject: CheckKey, reason: Reason, message: string): Check {
  return newCheck('warn', subject, reason, message);
}

export function failed(subject: CheckKey, reason: Reason, message: string): Check {
  return newCheck('fail', subject, reason, message);
}

export function failedWith(subject: CheckKey, error: unknown): Check {
  const { code, message } = FedError.from(error);
  return failed(subject, reasonFor(code), message);
}

export function skipped(subject: CheckKey, why: string): Check {
  return newCheck('skip', subject, '', why);
}

export function took(check: Check, ms: number): Check {
  return { ...check, durationMs: Math.round(ms) };
}

function newCheck(status: Check['status'], { id, hop }: CheckKey, reason: Reason | '', text: string): Check {
  const remedy = reason && remedyFor(hop, reason);
  return { id, hop, status, reason, message: text.slice(0, maxTextLength), remedy, durationMs: 0 };
}

export interface CheckOptions extends Pick<Runtime, 'clock' | 'signal'> {
  timeoutMs: number;
}

/** Runs and times `work`, which returns a check or the message of a pass. An error or a timeout is a failure. */
export async function runCheck(
  subject: CheckKey,
  awaited: string,
  { clock, timeoutMs, signal }: CheckOptions,
  work: (signal: AbortSignal) => Promise<Check | string>,
): Promise<Check> {
  const startedAt = clock.now();
  const late = (waited: string): string => `no answer to ${awaited} in ${waited}`;
  using scope = new Scope(signal).setDeadline(clock, timeoutMs, late);
  const result = await abortable(work(scope.signal), scope.signal).catch((error: unknown) =>
    failedWith(subject, error),
  );
  return took(typeof result === 'string' ? passed(subject, result) : result, clock.now() - startedAt);
}

/** This is far above what a slow answer can add to the measurement. */
const maxSkewMs = 30_000;
/** Certificates that renew themselves do so a month ahead, so this much left means that renewal has failed. */
const expiryWarningMs = 14 * 86_400_000;

/** `skewMs` is how far the clock of `whose` is ahead of that of `other`. */
export function evaluateClock(hop: Hop, skewMs: number, whose: string, other: string): Check {
  const subject = { id: 'clock', hop } as const;
  if (Math.abs(skewMs) <= maxSkewMs) return passed(subject, `${whose} clock agrees with ${other}`);
  const gap = formatAge(Math.round(Math.abs(skewMs) / 1000) * 1000);
  return warned(
    subject,
    'ClockSkew',
    `${whose} clock is ${gap} ${skewMs > 0 ? 'ahead of' : 'behind'} ${other}`,
  );
}

export function evaluateExpiry(hop: Hop, leftMs: number, certificate: string): Check {
  const subject = { id: 'certificate', hop } as const;
  if (leftMs <= 0)
    return failed(subject, 'CertificateExpiring', `${certificate} expired ${formatAge(-leftMs)} ago`);
  const message = `${certificate} expires in ${formatAge(leftMs)}`;
  return leftMs < expiryWarningMs
    ? warned(subject, 'CertificateExpiring', message)
    : passed(subject, message);
}

/** An API server that refuses a watch does so right after the head of its answer. */
const refusalMs = 250;

/**
 * A watch with no version starts with the objects that exist, so one that stays silent is held back on the way. Kubernetes
 * 1.34 fails such a watch on an old etcd. Ours all name a version, so then one of those decides.
 */
export function checkWatch(api: ApiClient, options: CheckOptions): Promise<Check> {
  const awaited = `a watch at ${api.connection.server.host}`;
  const fieldSelector = 'metadata.name=kube-system';
  return runCheck({ id: 'api-watch', hop: 'api-server' }, awaited, options, async (signal) => {
    async function open(resourceVersion?: string): Promise<AsyncIterable<Buffer>> {
      const query = { watch: true, fieldSelector, resourceVersion };
      return (await succeeded(await api.request({ path: resourcePath(builtIn.namespaces), query, signal })))
        .body;
    }
    let first = await firstEvent(await open());
    if (first.type === 'ERROR') {
      const { metadata } = await api.resource(builtIn.namespaces).list({ fieldSelector, signal });
      // No event is due, but a proxy that buffers holds back the head too.
      const body = await open(metadata.resourceVersion);
      const early = await Promise.race([firstEvent(body), sleep(options.clock, refusalMs, signal)]);
      if (!early || early.type === 'MODIFIED') return 'a watch from a listed version stays open';
      first = early;
    }
    if (first.type === 'ADDED') return 'a watch delivers its first event';
    throw new FedError('APIError', `a watch began with: ${first.line.slice(0, 200)}`);
  });
}

async function firstEvent(body: AsyncIterable<Buffer>): Promise<{ type: unknown; line: string }> {
  const line = await firstLine(body);
  const event = tryParseJson(line) as { type?: unknown } | null | undefined;
  if (event === undefined)
    throw new FedError('UnexpectedAnswer', 'a watch was answered with something other than JSON');
  return { type: event?.type, line };
}

async function firstLine(body: AsyncIterable<Buffer>): Promise<string> {
  let held = Buffer.alloc(0);
  for await (const chunk of bounded(body)) {
    held = Buffer.concat([held, chunk]);
    if (held.includes('\n')) return held.toString('utf8', 0, held.indexOf('\n'));
  }
  throw new FedError('APIError', 'a watch ended before its first event');
}
