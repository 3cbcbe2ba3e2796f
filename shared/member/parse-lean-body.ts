import { type Body, parseBody } from './to-page.ts';

/** Inside a string its quotes would be escaped, so this is always a key. */
const key = Buffer.from(',"managedFields":[');
/** Stands for an array that was cut. No API server sends it. */
const mark = Math.random();
const marked = Buffer.from(`,"managedFields":${mark}`);

const quote = 0x22;
const openArray = 0x5b;
const backslash = 0x5c;
const closeArray = 0x5d;

/**
 * `parseBody` for a caller that drops each object's `metadata.managedFields`. They are half of the bytes and more
 * of the parsing, so they are cut out first, unread. If a cut falls anywhere else, the whole is parsed after all.
 */
export function parseLeanBody(bytes: Buffer): Body {
  const kept: Buffer[] = [];
  let from = 0;
  for (let at; (at = bytes.indexOf(key, from)) >= 0; from = endOfArray(bytes, at + key.length)) {
    kept.push(bytes.subarray(from, at), marked);
  }
  const body = parseBody(Buffer.concat([...kept, bytes.subarray(from)]).toString());
  const objects = body.rows?.map(({ object }) => object) ?? body.items ?? [];
  const cuts = objects.filter((object) => (object?.metadata?.managedFields as unknown) === mark).length;
  return cuts === kept.length / 2 ? body : parseBody(bytes.toString());
}

/** `at` is just inside it. */
function endOfArray(bytes: Buffer, at: number): number {
  const { length } = bytes;
  for (let depth = 1; depth > 0 && at < length;) {
    const byte = bytes[at++];
    if (byte === quote) {
      for (let inner; at < length && (inner = bytes[at++]) !== quote;) if (inner === backslash) at++;
    } else if (byte === openArray) depth++;
    else if (byte === closeArray) depth--;
  }
  return at;
}
