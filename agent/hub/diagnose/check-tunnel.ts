import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import type { Check } from '../../../shared/api/checks.ts';
import { decodeRecords } from '../../../shared/base/byte-streams.ts';
import { formatAge, formatSeconds } from '../../../shared/base/duration.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { type Clock, Scope } from '../../../shared/base/runtime.ts';
import {
  failed,
  failedWith,
  passed,
  runCheck,
  skipped,
  took,
  warned,
} from '../../../shared/diagnose/checks.ts';
import { answerChunkSchema, parseMessage } from '../../../shared/tunnel/messages.ts';
import type { Tunnel } from '../../../shared/tunnel/tunnel.ts';
import type { Cut } from '../links/index.ts';

/** This fills many packets and twice a stream's first window, so credit must flow. It is random to defeat compression. */
const payload = randomBytes(256 << 10);
/** The round trip and the payload each get this long. */
const timeoutMs = 3000;
/** A link that delivers nothing for this long is stalled, not slow. */
const stallMs = 2000;
/** Two cuts have only one gap between them, which shows no period yet. */
const cutsNeeded = 3;
/** How far a timer's periods may differ, as a share of the longest. */
const periodTolerance = 0.1;
/** Older cuts say nothing about the trouble at hand. */
const recentMs = 10 * 60_000;

export const roundTripSubject = { id: 'round-trip', hop: 'tunnel' } as const;
export const payloadSubject = { id: 'payload', hop: 'tunnel' } as const;

/** Tests the open tunnel alone: the agent echoes, without asking its API server. */
export async function checkTunnel(
  tunnel: Tunnel | undefined,
  clock: Clock,
  signal: AbortSignal,
): Promise<[Check, Check]> {
  const roundTrip = tunnel
    ? await checkRoundTrip(tunnel, clock, signal)
    : failed(roundTripSubject, 'TunnelDown', 'no tunnel is open');
  if (!tunnel || roundTrip.status !== 'pass')
    return [roundTrip, skipped(payloadSubject, 'no round trip succeeded')];
  const startedAt = clock.now();
  return [roundTrip, took(await checkPayload(tunnel, clock, signal), clock.now() - startedAt)];
}

async function checkRoundTrip(tunnel: Tunnel, clock: Clock, signal: AbortSignal): Promise<Check> {
  const check = await runCheck(
    roundTripSubject,
    'an echo through the open tunnel',
    { clock, timeoutMs, signal },
    async (limit) => {
      await echo(tunnel, payload.subarray(0, 16), limit, () => {});
      return 'the agent answers through the tunnel';
    },
  );
  if (check.reason !== 'Timeout' || clock.now() - tunnel.busyAt > stallMs) return check;
  return took(
    warned(check, 'SlowLink', 'the tunnel delivers data, but an echo waits behind it'),
    check.durationMs,
  );
}

async function checkPayload(tunnel: Tunnel, clock: Clock, signal: AbortSignal): Promise<Check> {
  using scope = new Scope(signal).setDeadline(clock, timeoutMs, () => 'the time is up');
  const size = `${payload.length >> 10} KiB`;
  let received = 0;
  let progressAt = clock.now();
  try {
    await echo(tunnel, payload, scope.signal, (bytes) => {
      received = bytes;
      progressAt = clock.now();
    });
    return passed(payloadSubject, `${size} passes in both directions`);
  } catch (error) {
    if (!hasCode(error, 'Timeout')) return failedWith(payloadSubject, error);
    const progress = `${received >> 10} of ${size} came back in ${formatSeconds(timeoutMs)}`;
    return clock.now() - Math.max(progressAt, tunnel.busyAt) < stallMs
      ? warned(payloadSubject, 'SlowLink', progress)
      : failed(payloadSubject, 'PayloadStalled', `small messages pass, but a large one stalls: ${progress}`);
  }
}

async function echo(
  tunnel: Tunnel,
  sent: Buffer,
  signal: AbortSignal,
  onProgress: (bytes: number) => void,
): Promise<void> {
  using stream = tunnel.open({ type: 'echo' }, signal);
  void stream.writeAll(Readable.from([sent]));
  let offset = 0;
  for await (const record of decodeRecords(stream)) {
    const { bytes } = parseMessage(answerChunkSchema, record);
    if (!sent.subarray(offset, (offset += bytes.length)).equals(bytes))
      throw new FedError('ProtocolError', 'an echo came back changed');
    onProgress(offset);
  }
  if (offset < sent.length) throw new FedError('ProtocolError', 'an echo came back short');
}

/** Detects a load balancer that limits each connection's age, or that cuts them all on a timer of its own. */
export function evaluateCuts(cuts: readonly Cut[], now: number): Check {
  const subject = { id: 'stability', hop: 'tunnel' } as const;
  const last = cuts.slice(-cutsNeeded);
  const lives = last.map(({ openedAt, closedAt }) => closedAt - openedAt);
  const gaps = last.slice(1).map(({ closedAt }, index) => closedAt - (last[index]?.closedAt ?? 0));
  const periodMs = last.length === cutsNeeded ? (periodOf(lives) ?? periodOf(gaps)) : undefined;
  // A tunnel that has outlived two periods shows that the periodic cuts are over.
  if (periodMs !== undefined && now - (last.at(-1)?.closedAt ?? 0) < 2 * Math.max(...gaps)) {
    const every = formatAge(Math.round(periodMs / 1000) * 1000);
    return warned(
      subject,
      'PeriodicCuts',
      `the tunnel is cut about every ${every}, as by a load balancer's timer`,
    );
  }
  const recent = cuts.filter(({ closedAt }) => now - closedAt < recentMs).length;
  const within = `in the last ${formatAge(recentMs)}`;
  if (recent >= cutsNeeded)
    return warned(subject, 'Flapping', `the tunnel was cut ${recent} times or more ${within}`);
  return passed(subject, `the tunnel ${['was not cut', 'was cut once', 'was cut twice'][recent]} ${within}`);
}

function periodOf(spans: number[]): number | undefined {
  const [shortest, longest] = [Math.min(...spans), Math.max(...spans)];
  return shortest >= 1000 && longest - shortest <= periodTolerance * longest
    ? (shortest + longest) / 2
    : undefined;
}
