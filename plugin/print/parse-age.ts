const seconds: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400, y: 365 * 86_400 };
const term = /(\d+(?:\.\d+)?)([smhdy])/gy;

/** The seconds in an age as tables print it, such as `2d3h`. Undefined for other text. */
export function parseAge(text: string): number | undefined {
  if (text === '' || text.replaceAll(term, '') !== '') return undefined;
  let sum = 0;
  for (const [, amount, unit = ''] of text.matchAll(term)) sum += Number(amount) * (seconds[unit] ?? 0);
  return sum;
}
