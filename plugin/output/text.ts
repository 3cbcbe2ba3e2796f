/** Every start loads this module, so it must stay light. */
import { type Screen, screenOf } from '../cli/screen.ts';

export function countOf(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** More names than this make a sentence hard to read. */
const maxListed = 5;

/** Cuts the list wherever it is printed, so use it only if the output has all the items in another place. */
export function listSome(items: string[], max = maxListed): string {
  const more = items.length - max;
  return more > 1 ? `${items.slice(0, max).join(', ')} and ${more} more` : items.join(', ');
}

/** About two lines of a terminal. */
const maxClustersListed = 12;

/**
 * Ends in "and 48 more" on a terminal, and has every name in a pipe. The default suits a line for stderr; for stdout
 * pass `screenOf()`. Never put the result into JSON.
 */
export function listClusters(
  names: string[],
  screen: Screen = screenOf(process.stderr),
  max = maxClustersListed,
): string {
  return listSome(names, screen.width < Infinity ? max : Infinity);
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

/** Orders by code unit, so the result does not depend on the locale. */
export const compareText = (a = '', b = ''): number => Number(a > b) - Number(a < b);
