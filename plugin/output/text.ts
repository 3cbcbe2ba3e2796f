/** Every start loads this module, so it must stay light. */

export function countOf(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** More names than this make a sentence hard to read. */
const maxListed = 5;

export function listSome(items: string[]): string {
  const more = items.length - maxListed;
  return more > 1 ? `${items.slice(0, maxListed).join(', ')} and ${more} more` : items.join(', ');
}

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
