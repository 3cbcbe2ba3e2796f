import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';

const printer = new URL('../../../../../plugin/commands/watch/printer.ts', import.meta.url);

test("a watch's template comes from a pipe, which can be read only once", () => {
  const script = `
    const { choosePrinter } = await import('${printer}');
    const page = { rows: [{ object: { metadata: { name: 'web' } } }] };
    const { rows } = choosePrinter({ output: 'jsonpath-file=/dev/stdin' }, false);
    process.stdout.write(await rows({ cluster: 'a', page }));`;
  const pipeline = 'echo "{.metadata.name}" | "$0" --import tsx --input-type module -e "$1"';
  expect(execFileSync('sh', ['-c', pipeline, process.execPath, script], { encoding: 'utf8' })).toBe('web\n');
}, 30_000);
