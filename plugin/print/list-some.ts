/** More names than this make a sentence hard to read. */
const maxListed = 5;

/** `a, b, c, d, e and 55 more`. */
export function listSome(items: string[]): string {
  const more = items.length - maxListed;
  return more > 1 ? `${items.slice(0, maxListed).join(', ')} and ${more} more` : items.join(', ');
}
