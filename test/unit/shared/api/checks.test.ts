import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { checkIds, reasons } from '../../../../shared/api/checks.ts';

test('the manual has an entry for every reason and every check', () => {
  const manual = readFileSync(new URL('../../../../docs/troubleshooting.md', import.meta.url), 'utf8');
  const firstCells = [...manual.matchAll(/^\| (.*?) \|/gm)].map(([, cell]) => cell).join();
  expect([...reasons, ...checkIds].filter((code) => !firstCells.includes(`\`${code}\``))).toEqual([]);
});
