/** Durations, and the local fleet's ports. */
const varying = /(?<![\w.-])(\d+(\.\d+)?(ms|[smhd]))+\b|(?<=localhost:)\d+/g;

const steady = (lines: string[]) =>
  lines
    .map((line) => `${line.trim().replaceAll(/ +/g, ' ').replaceAll(varying, '<varies>')}\n`)
    .filter((line) => line !== '\n');

const literal = (text: string) => text.replaceAll(/[\\^$.*+?()[\]{}|]/g, '\\$&');

/**
 * Whether output is what a page shows, but for durations, ports, blank lines and the width of columns. In the
 * page, `…` stands for any text within a line, and on a line of its own for one or more lines.
 */
export function hasShape(output: string, shown: string[]): boolean {
  const lines = steady(shown).map((line) =>
    line === '…\n' ? '(.*\n)+' : literal(line).replaceAll('…', '.+'),
  );
  return new RegExp(`^${lines.join('')}$`).test(steady(output.split('\n')).join(''));
}
