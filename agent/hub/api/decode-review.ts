import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import * as z from 'zod';
import { FedError } from '../../../shared/base/errors.ts';

const field = z.string().default('');
const specSchema = z.object({
  resourceAttributes: z
    .object({ namespace: field, verb: field, group: field, resource: field, subresource: field, name: field })
    .nullish(),
  nonResourceAttributes: z.object({ path: field, verb: field }).nullish(),
});
export type ReviewSpec = z.infer<typeof specSchema>;

/** The question in a SelfSubjectAccessReview. client-go sends it as protobuf, whatever the server prefers. */
export function decodeReview(body: Buffer, contentType: string | undefined): ReviewSpec {
  try {
    const isProtobuf = contentType?.startsWith('application/vnd.kubernetes.protobuf');
    const review: unknown = isProtobuf ? fromProtobuf(body) : JSON.parse(body.toString());
    return z.object({ spec: specSchema }).parse(review).spec;
  } catch (cause) {
    throw new FedError('BadRequest', 'the body is not a SelfSubjectAccessReview', { cause });
  }
}

/** The numbers are those of k8s.io/api/authorization/v1, inside the envelope that follows "k8s\0". */
function fromProtobuf(body: Buffer): object {
  const review = fieldsOf(fieldsOf(body.subarray(4)).get(2));
  const spec = fieldsOf(review.get(2));
  return {
    spec: {
      resourceAttributes: texts(spec.get(1), [
        'namespace',
        'verb',
        'group',
        'version',
        'resource',
        'subresource',
        'name',
      ]),
      nonResourceAttributes: texts(spec.get(2), ['path', 'verb']),
    },
  };
}

function texts(message: Uint8Array | undefined, names: string[]): object | undefined {
  const fields = fieldsOf(message);
  const decoder = new TextDecoder();
  return (
    message && Object.fromEntries(names.map((name, index) => [name, decoder.decode(fields.get(index + 1))]))
  );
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
