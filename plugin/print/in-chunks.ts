/** What a pipe holds on Linux. */
const chunkLength = 64 << 10;

/** Joins small pieces of text, as a write for each row would cost more than the row. */
export function* inChunks(pieces: Iterable<string>): Generator<string> {
  let chunk = '';
  for (const piece of pieces) {
    chunk += piece;
    if (chunk.length < chunkLength) continue;
    yield chunk;
    chunk = '';
  }
  if (chunk !== '') yield chunk;
}
