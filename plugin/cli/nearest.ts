import { distance } from 'fastest-levenshtein';

/** The name that was most likely meant: one within two edits, ignoring case, or the only one with this prefix. */
export function nearest(typed: string, names: string[]): string | undefined {
  const word = typed.toLowerCase();
  const lettersOf = (text: string): string => text.toLowerCase().split('').sort().join();
  // Two swapped letters count as two edits.
  const isSwap = (name: string): boolean => lettersOf(name) === lettersOf(word);
  const [closest] = names
    .map((name) => ({ name, edits: distance(word, name.toLowerCase()) }))
    .filter(({ name, edits }) => edits <= Math.min(2, word.length / 3) || (edits === 2 && isSwap(name)))
    .sort((a, b) => a.edits - b.edits);
  const longer = names.filter((name) => word.length > 1 && name.toLowerCase().startsWith(word));
  return closest?.name ?? (longer.length === 1 ? longer[0] : undefined);
}
