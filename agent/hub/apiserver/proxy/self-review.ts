/** Answers `kubectl auth can-i` and `kubectl auth whoami` in the hub. A member would describe the fleet's account. */
import { buffer } from 'node:stream/consumers';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import * as z from 'zod';
import { bounded } from '../../../../shared/base/byte-streams.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import type { Attributes } from '../../../../shared/kube/request-info.ts';
import { sendJson } from '../../links/index.ts';
import type { ProxyCall } from '../query/request.ts';

const selfReviewPath =
  /^\/apis\/(authorization\.k8s\.io\/v1\/selfsubject(access|rules)|authentication\.k8s\.io\/v1\/selfsubject)reviews$/;

export interface Decision {
  allowed: boolean;
  reason?: string;
}

export interface AccessReviewer {
  resource(attempt: Attributes): Promise<Decision>;
  /** Whether a GET of this non-resource path is served. */
  path(path: string): Promise<boolean>;
}

export function isSelfReview({ request, path }: Pick<ProxyCall, 'request' | 'path'>): boolean {
  return request.method === 'POST' && selfReviewPath.test(path);
}

export async function answerSelfReview(call: ProxyCall, reviewer: AccessReviewer): Promise<void> {
  const { request, response, path, rights } = call;
  const body = await buffer(bounded(request));
  const send = (kind: string, fields: object): void =>
    sendJson(response, 201, { kind, apiVersion: `${path.split('/')[2]}/v1`, metadata: {}, ...fields });
  if (path.endsWith('/selfsubjectreviews')) {
    const { user: username, ...rest } = rights.caller;
    return send('SelfSubjectReview', { status: { userInfo: { username, ...rest } } });
  }
  if (path.endsWith('/selfsubjectrulesreviews')) {
    const evaluationError =
      'the hub cannot list fleet rights; ask for one with: kubectl auth can-i VERB RESOURCE';
    const status = { resourceRules: [], nonResourceRules: [], incomplete: true, evaluationError };
    return send('SelfSubjectRulesReview', { spec: {}, status });
  }
  const spec = decodeReview(body, request.headers['content-type']);
  send('SelfSubjectAccessReview', { spec, status: await evaluateReview(spec, reviewer) });
}

async function evaluateReview(spec: ReviewSpec, reviewer: AccessReviewer): Promise<Decision> {
  const { resourceAttributes: asked, nonResourceAttributes: other } = spec;
  if (asked) {
    const [namespace, subresource] = [asked.namespace || undefined, asked.subresource || undefined];
    return reviewer.resource({ ...asked, namespace, subresource });
  }
  if (other) return { allowed: other.verb === 'get' && (await reviewer.path(other.path)) };
  throw new FedError('BadRequest', 'the review has neither resourceAttributes nor nonResourceAttributes');
}

const field = z.string().default('');
const specSchema = z.object({
  resourceAttributes: z
    .object({ namespace: field, verb: field, group: field, resource: field, subresource: field, name: field })
    .nullish(),
  nonResourceAttributes: z.object({ path: field, verb: field }).nullish(),
});
type ReviewSpec = z.infer<typeof specSchema>;

/** Reads the spec of a SelfSubjectAccessReview. client-go sends it as protobuf, whatever the server prefers. */
export function decodeReview(body: Buffer, contentType: string | undefined): ReviewSpec {
  try {
    const isProtobuf = contentType?.startsWith('application/vnd.kubernetes.protobuf');
    const review: unknown = isProtobuf ? fromProtobuf(body) : JSON.parse(body.toString());
    return z.object({ spec: specSchema }).parse(review).spec;
  } catch (cause) {
    throw new FedError('BadRequest', 'the body is not a SelfSubjectAccessReview', { cause });
  }
}

/** The field numbers are those of k8s.io/api/authorization/v1, inside the envelope that follows "k8s\0". */
function fromProtobuf(body: Buffer): object {
  const review = fieldsOf(fieldsOf(body.subarray(4)).get(2));
  const spec = fieldsOf(review.get(2));
  const resourceFields = ['namespace', 'verb', 'group', 'version', 'resource', 'subresource', 'name'];
  const resourceAttributes = texts(spec.get(1), resourceFields);
  return { spec: { resourceAttributes, nonResourceAttributes: texts(spec.get(2), ['path', 'verb']) } };
}

function texts(message: Uint8Array | undefined, names: string[]): object | undefined {
  if (!message) return undefined;
  const fields = fieldsOf(message);
  const decoder = new TextDecoder();
  return Object.fromEntries(names.map((name, index) => [name, decoder.decode(fields.get(index + 1))]));
}

function fieldsOf(message: Uint8Array = new Uint8Array()): Map<number, Uint8Array> {
  const fields = new Map<number, Uint8Array>();
  for (const reader = new BinaryReader(message); reader.pos < reader.len;) {
    const [number, type] = reader.tag();
    if (type === WireType.LengthDelimited) fields.set(number, reader.bytes());
    else reader.skip(type, number);
  }
  return fields;
}
