import { structuredPatch } from 'diff';
import { paint, screenOf, type Tone } from '../cli/screen.ts';

/** The time to find the shortest diff grows with the square of its length, so a longer one shows both sides whole. */
const maxEditLength = 2000;

/** The hunks of a unified diff, line by line. The lines are not escaped. */
export function diffLines(old: string, next: string): string[] {
  const patch = structuredPatch('', '', old, next, '', '', { context: 3, maxEditLength });
  if (patch) {
    return patch.hunks.flatMap((hunk) => [
      `@@ -${hunk.oldLines && hunk.oldStart},${hunk.oldLines} +${hunk.newLines && hunk.newStart},${hunk.newLines} @@`,
      ...hunk.lines,
    ]);
  }
  const [removed = [], added = []] = [old, next].map((text) =>
    text ? text.replace(/\n$/, '').split('\n') : [],
  );
  return [
    `@@ -${removed.length && 1},${removed.length} +${added.length && 1},${added.length} @@`,
    ...removed.map((line) => `-${line}`),
    ...added.map((line) => `+${line}`),
  ];
}

/** By the first character of a line. */
export const diffTones: Record<string, Tone> = { '+': 'good', '-': 'bad', '@': 'faint' };

/** Colours the lines of an inert unified diff for a terminal. */
export function paintDiff(text: string, screen = screenOf()): string {
  return text.replaceAll(/^[-+@].*/gm, (line) => paint(line, diffTones[line.charAt(0)], screen));
}
