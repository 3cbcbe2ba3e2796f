/** An HTTP request as bytes, which the hub proxies to a member. The schemas check the heads that cross a tunnel. */
import * as z from 'zod';

/** Names are in lower case. An array is a repeated header. */
const headersSchema = z.record(z.string(), z.union([z.string(), z.array(z.string())]));
export type RawHeaders = z.infer<typeof headersSchema>;

export const requestHeadSchema = z.object({
  method: z.enum(['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE']),
  /** Escaped, with its query. */
  path: z.string().startsWith('/'),
  /** `upgrade` asks to switch protocols. The caller sends no credentials: the transport adds its own. */
  headers: headersSchema,
});

export interface RawRequest extends z.infer<typeof requestHeadSchema> {
  /** With `upgrade`, this is sent on the upgraded connection, and only after a 101. */
  body?: AsyncIterable<Uint8Array>;
}

export const responseHeadSchema = z.object({
  status: z.union([z.literal(101), z.int().min(200).max(599)]),
  headers: headersSchema,
});

export interface RawResponse extends z.infer<typeof responseHeadSchema> {
  /** Ends without an error only if it is whole. Read it to its end, or abort the request's signal. */
  body: AsyncIterable<Buffer>;
}

export function isRepeatable({ method, headers, body }: RawRequest): boolean {
  return (method === 'GET' || method === 'HEAD') && !headers.upgrade && !body;
}
