import type { DetailedPeerCertificate, TLSSocket } from 'node:tls';
import type { Check, CheckKey } from '../../../shared/api/checks.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { evaluateExpiry, failedWith, passed, skipped, took } from '../../../shared/diagnose/checks.ts';
import { Attempts } from '../connection/attempts.ts';
import { type Dialer, type DialStage, dialStages, testDial } from '../connection/dial.ts';

interface Trace {
  /** When each stage that was reached began. */
  starts: Map<DialStage, number>;
  endedAt: number;
  expiresAt?: number;
  error?: FedError;
}

/** The hub authenticates the agent in its answer to the upgrade, so these codes prove that the upgrade got through. */
const authRefusals = ['KeyRejected', 'NameTaken', 'VersionMismatch', 'ClockSkew'] as const;

export async function checkDial(dialer: Dialer, timeoutMs: number): Promise<Check[]> {
  const { tunnelUrl, proxyUrl } = dialer.route();
  let trace = await traceDial(dialer, timeoutMs);
  // The refusal carried the hub's time, so a second dial can succeed.
  if (trace.error?.code === 'ClockSkew') trace = await traceDial(dialer, timeoutMs);
  const { starts, endedAt, expiresAt, error } = trace;
  const isRefused = hasCode(error, ...authRefusals);
  if (isRefused) starts.set('auth', endedAt);

  const facts: Record<DialStage, string> = {
    dns: `${tunnelUrl.hostname} resolves`,
    proxy: `the proxy ${proxyUrl?.host} connects to ${tunnelUrl.host}`,
    tcp: `${tunnelUrl.host} accepts a connection`,
    tls: 'its certificate is trusted',
    upgrade: 'the websocket upgrade reaches the hub',
    auth: "the hub accepts the agent's key",
  };
  const reached = [...starts.keys()];
  function whyNot(stage: DialStage): string {
    if (stage === 'proxy' && !proxyUrl) return 'no proxy is set';
    if (proxyUrl && (stage === 'dns' || stage === 'tcp')) return 'the proxy does this';
    return stage === 'dns' ? 'the URL holds an address' : 'an earlier stage failed';
  }
  const checks = dialStages.map((stage) => {
    const subject: CheckKey = {
      id: `dial-${stage}`,
      hop: stage === 'auth' && isRefused ? 'agent' : 'tunnel',
    };
    const startedAt = starts.get(stage);
    if (startedAt === undefined) return skipped(subject, whyNot(stage));
    const next = reached[reached.indexOf(stage) + 1];
    const check = error && !next ? failedWith(subject, error) : passed(subject, facts[stage]);
    return took(check, ((next && starts.get(next)) ?? endedAt) - startedAt);
  });
  const hubNow = Date.now() - (dialer.identity.clockSkewMs ?? 0);
  const certificate =
    expiresAt === undefined
      ? skipped({ id: 'certificate', hop: 'tunnel' }, 'no TLS handshake succeeded')
      : evaluateExpiry('tunnel', expiresAt - hubNow, `the certificate chain of ${tunnelUrl.host}`);
  return [...checks, certificate];
}

/** Dials as the tunnel does, so that a dead replica's address is not taken for a broken route. */
async function traceDial(dialer: Dialer, timeoutMs: number): Promise<Trace> {
  const { clock } = dialer;
  const failures = new Map<unknown, Trace>();
  async function attempt(signal: AbortSignal, commit: () => void): Promise<Trace> {
    const trace: Omit<Trace, 'endedAt'> = { starts: new Map() };
    try {
      await testDial(
        { ...dialer, signal },
        {
          timeoutMs,
          onStage: (stage) => trace.starts.has(stage) || trace.starts.set(stage, clock.now()),
          onSecure(socket) {
            trace.expiresAt = firstExpiry(socket);
            commit();
          },
        },
      );
      return { ...trace, endedAt: clock.now() };
    } catch (cause) {
      const error = FedError.from(cause);
      // A failure before the first stage must fail some check, and not leave all of them skipped.
      if (trace.starts.size === 0) trace.starts.set('auth', clock.now());
      failures.set(error, { ...trace, error, endedAt: clock.now() });
      throw error;
    }
  }
  return await new Attempts(dialer.deadlines, dialer.signal)
    .run(attempt)
    .catch((error: unknown) => failures.get(error) ?? Promise.reject(FedError.from(error)));
}

function firstExpiry(socket: TLSSocket): number | undefined {
  // A root is its own issuer, so the walk ends at the first certificate that repeats.
  const chain = new Set<DetailedPeerCertificate>();
  for (
    let link = socket.getPeerCertificate(true);
    link?.valid_to && !chain.has(link);
    link = link.issuerCertificate
  )
    chain.add(link);
  return chain.size > 0 ? Math.min(...[...chain].map(({ valid_to }) => Date.parse(valid_to))) : undefined;
}
