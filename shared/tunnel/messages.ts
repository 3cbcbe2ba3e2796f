import { createHash } from 'node:crypto';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import * as z from 'zod';
import { checkIds, checkSchema } from '../api/checks.ts';
import { maxIntervalMs, minIntervalMs } from '../api/settings.ts';
import { gunzipWithin } from '../base/byte-streams.ts';
import { errorCodes, FedError, hasCode } from '../base/errors.ts';
import { requestHeadSchema, responseHeadSchema } from '../kube/raw-request.ts';
import { attributionSchema } from '../member/attribution.ts';
import {
  bytesSchema,
  type Catalogue,
  catalogueSchema,
  listRequestSchema,
  watchRequestSchema,
} from '../member/member.ts';

export const agentPaths = {
  join: '/fed/v1/join',
  /** Answers as a join would, but spends no token. */
  testJoin: '/fed/v1/join/test',
  heartbeat: '/fed/v1/heartbeat',
  /** Authenticates the agent as a heartbeat does, but does not count as one. */
  testHeartbeat: '/fed/v1/heartbeat/test',
  /** The exchange in `rotation.ts`. */
  rotate: '/fed/v1/rotate',
  tunnel: '/fed/v1/tunnel',
  /** Upgrades as the tunnel does and then closes, so it never displaces one. */
  testDial: '/fed/v1/tunnel/test',
} as const;

/** The hub puts its wall clock, in milliseconds, on every answer. An answer without it is not the hub's. */
export const hubTimeHeader = 'fed-time';

export const tokenAlgorithm = 'ES256';
export const tokenAudience = 'kubectl-fed.dev/hub';
export const tokenLifeSeconds = 300;

/**
 * A token is most of a heartbeat's size, so an agent may send its digest, a ticket, to a replica that has verified the
 * token. The ticket is as secret as the token and ends with it. The hub offers this by a header, which 0.1.0 lacks.
 */
export const ticketsHeader = 'fed-tickets';
const ticketScheme = 'Ticket ';
const ticketBytes = 16;

/** Takes and returns the value of an `Authorization` header. */
export function ticketOf(authorization: string): string {
  return (
    ticketScheme + createHash('sha256').update(authorization).digest().toString('base64url', 0, ticketBytes)
  );
}

export function isTicket(authorization: string | undefined): authorization is string {
  return authorization?.startsWith(ticketScheme) === true;
}

const shortText = z.string().max(253);
const maxMessageLength = 2000;

export const claimsSchema = z.object({
  /** The cluster's name. */
  sub: shortText,
  clusterUID: shortText,
  /** The ID of one run of one agent. */
  agent: shortText,
  node: shortText,
  version: shortText,
  intervalMs: z.number().min(minIntervalMs).max(maxIntervalMs),
  /** Whether the agent can be asked for its `LeaseMarks`, which a 0.1.0 agent cannot. */
  readsLeases: z.boolean().optional(),
});
export type Claims = z.infer<typeof claimsSchema>;

/** The shape of a range can never change, as it is read before a version is agreed. */
const protocolRangeSchema = z.object({ min: z.int(), max: z.int() });
type ProtocolRange = z.infer<typeof protocolRangeSchema>;

export function agreeProtocol(hub: ProtocolRange, agent: ProtocolRange): number {
  const version = Math.min(hub.max, agent.max);
  if (version >= Math.max(hub.min, agent.min)) return version;
  const step = agent.max < hub.min ? 'agent with kubectl fed join' : 'hub with kubectl fed init';
  throw new FedError(
    'VersionMismatch',
    `the hub speaks tunnel protocol ${formatRange(hub)} and the agent ${formatRange(agent)}; upgrade the ${step} --image`,
  );
}

function formatRange({ min, max }: ProtocolRange): string {
  return min === max ? `${min}` : `${min} to ${max}`;
}

/** The token also offers protocols. The hub reads them first, since another version's claims may differ. */
export const offerSchema = z.object({ protocols: protocolRangeSchema });
export const helloSchema = z.object({ protocol: z.int() });

export const joinSchema = z.object({ token: shortText, publicKey: z.string().max(1000) });

/** A `FedError` on the wire. */
export const faultSchema = z.object({
  // A newer peer may know more codes.
  code: z.enum(errorCodes).catch('Internal'),
  message: z.string().max(maxMessageLength),
});
export type Fault = z.infer<typeof faultSchema>;

export function faultOf({ code, message }: FedError): Fault {
  return { code, message: message.slice(0, maxMessageLength) };
}

export function errorOf({ code, message }: Fault): FedError {
  return new FedError(code, message);
}

/** The agent reports this in each heartbeat and ping. It holds ages, not times, as the two clocks may differ. */
export const reportSchema = z.object({
  /** The agent's latest read of its API server. */
  check: z.object({ ageMs: z.number().nonnegative(), fault: faultSchema.optional() }).optional(),
  /** Set while new connections fail on a route whose open connection works. */
  blocked: faultSchema.optional(),
  /** Why the agent has no tunnel. */
  dial: faultSchema.optional(),
  kubernetesVersion: shortText.optional(),
  /** The time that the agent has lost lately. It is set only while the agent is overloaded. */
  delayMs: z.number().nonnegative().optional(),
});
export type Report = z.infer<typeof reportSchema>;

const checksSchema = z.array(checkSchema).max(checkIds.length);

/** Digests of the Leases in an agent's cluster, by name. Once a mark has changed, it never has its old value again. */
const leaseMarksSchema = z.record(shortText, shortText);
export type LeaseMarks = z.infer<typeof leaseMarksSchema>;
export const leasesAnswerSchema = z.object({ type: z.literal('leases'), marks: leaseMarksSchema });

/**
 * With no tunnel, the hub asks for a diagnosis or the Leases in its reply to a heartbeat, and a later heartbeat answers.
 * If it asks nothing, a heartbeat with a ticket gets an empty reply.
 */
export const heartbeatReplySchema = z.object({
  /** The least time between tests of new connections. */
  testEveryMs: z.number().min(0).max(maxIntervalMs).optional(),
  /** The time over which agents spread their return after an outage of the hub. A hub of 0.1.0 does not send it. */
  reconnectMs: z.number().min(0).max(maxIntervalMs).optional(),
  diagnose: shortText.optional(),
  readLeases: shortText.optional(),
  /** Set while the cluster is behind with a rotation. It changes when there is more to do. */
  rotate: shortText.optional(),
  /** Names the hub's roots, once it has replaced its CA. */
  trustId: shortText.optional(),
});
const findingsSchema = z.object({ id: shortText, checks: checksSchema });
export type Findings = z.infer<typeof findingsSchema>;
/** The report has no marks if the read failed. */
const leasesReportSchema = z.object({ id: shortText, marks: leaseMarksSchema.optional() });
export type LeasesReport = z.infer<typeof leasesReportSchema>;
/** An answer that this hub cannot parse is dropped, so that the heartbeat which carries it still counts. */
export const heartbeatSchema = reportSchema.extend({
  findings: findingsSchema.optional().catch(undefined),
  leases: leasesReportSchema.optional().catch(undefined),
});

export const diagnoseAnswerSchema = z.object({ type: z.literal('diagnose'), checks: checksSchema });

/** The payload of an `open` frame. The answer is one record for `diagnose`, `leases` and `catalogue`, or else events. */
export const streamRequestSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('diagnose') }),
  z.object({ type: z.literal('leases') }),
  /** The bytes that the hub writes to the stream come back as chunks. */
  z.object({ type: z.literal('echo') }),
  z.object({
    type: z.literal('catalogue'),
    knownHash: z.string().optional(),
    timeoutMs: z.number(),
    attribution: attributionSchema.optional(),
  }),
  /** Marks travel apart from the versions, and only on request, because 0.1.0 knows nothing of them. */
  z.object({ type: z.literal('list'), list: listRequestSchema, withMarks: z.boolean().optional() }),
  z.object({ type: z.literal('watch'), watch: watchRequestSchema, mark: shortText.optional() }),
  /** The request's body, if it has one, is the bytes that the hub writes to the stream. */
  z.object({ type: z.literal('request'), head: requestHeadSchema, hasBody: z.boolean() }),
]);
export type StreamRequest = z.infer<typeof streamRequestSchema>;

export const probeAnswerSchema = z.object({
  /** How long the read took. The rest of the probe's time is the tunnel's round trip. */
  readMs: z.number(),
  fault: faultSchema.optional(),
});
export type ProbeAnswer = z.infer<typeof probeAnswerSchema>;

/** `bytes` is a packed catalogue. It is left out if the hub's copy is current. */
export const catalogueAnswerSchema = z.object({
  type: z.literal('catalogue'),
  bytes: bytesSchema.optional(),
});
export type CatalogueAnswer = z.infer<typeof catalogueAnswerSchema>;

/** This holds about 40,000 resources. */
export const maxCatalogueBytes = 8 << 20;

const compress = promisify(gzip);

/** A catalogue must arrive within one `--timeout`, and as plain JSON 2,000 CRDs take 10 s at 256 kbit/s. */
export function packCatalogue(catalogue: Catalogue): Promise<Buffer> {
  return compress(JSON.stringify(catalogue));
}

export function unpackCatalogue(bytes: Uint8Array): Catalogue {
  let value: unknown;
  try {
    value = JSON.parse(gunzipWithin(bytes, maxCatalogueBytes, 'its API catalogue').toString());
  } catch (cause) {
    if (hasCode(cause, 'TooLarge')) throw cause;
    throw new FedError('ProtocolError', 'its agent sent a catalogue that cannot be read', { cause });
  }
  return parseMessage(catalogueSchema, value);
}

/** The answer to a `request` is one head, and then the body in chunks. */
export const answerHeadSchema = responseHeadSchema.extend({ type: z.literal('head') });
export const answerChunkSchema = z.object({ type: z.literal('chunk'), bytes: bytesSchema });

/** A record of the answer to any request but a list or a watch. */
export type AnswerEvent =
  | CatalogueAnswer
  | z.infer<
      | typeof diagnoseAnswerSchema
      | typeof leasesAnswerSchema
      | typeof answerHeadSchema
      | typeof answerChunkSchema
    >;

export function parseMessage<T>(schema: z.ZodType<T>, value: unknown): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const [issue] = error.issues;
  throw new FedError('ProtocolError', `received a bad message (${issue?.path.join('.')}: ${issue?.message})`);
}
