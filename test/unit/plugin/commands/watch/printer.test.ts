import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { choosePrinter } from '../../../../../plugin/commands/watch/printer.ts';
import { resource, row } from '../../../support/watch-events.ts';

const printerFor = (flags: object) => choosePrinter({ timeout: '10s', ...flags } as never, false);
const added = (name: string) => {
  const rows = [{ ...row(name, 1), cells: [name, 'Running'], change: 'ADDED' as const }];
  const columns = ['Name', 'Status'].map((header) => ({ name: header, type: 'string' }));
  return { type: 'rows' as const, cluster: 'a', resource, page: { columns, rows } };
};

test('a table keeps its widths, and leaves room for clusters that have yet to answer', () => {
  const printer = printerFor({});
  printer.expect!(['a', 'far-away-1']);
  expect(['a-long-name', 'b'].map((name) => printer.rows(added(name), undefined) as string).join('')).toBe(
    'CLUSTER      NAME          STATUS\na            a-long-name   Running\na            b             Running\n',
  );
});

test('each format prints an event as inert text', async () => {
  const name = 'x\u009b\n- y\n';
  const print = (output: string) => printerFor({ output }).rows(added(name), 'T') as string;
  const event = { type: 'ADDED', cluster: 'a', time: 'T', object: { metadata: { name } } };
  expect(print('json')).toMatch(/^[ -~]+\n$/);
  expect(JSON.parse(print('json'))).toMatchObject(event);
  expect(parseAllDocuments(print('yaml').repeat(2)).map((document) => document.toJS())).toMatchObject([
    event,
    event,
  ]);
  expect(print('name')).toBe('T\ta\tpod/x\\u009b...\n');
  const printer = printerFor({ output: 'jsonpath={.metadata.resourceVersion}' });
  expect(String(await printer.rows(added(name), 'T'))).toBe('T\t1\n');
});

test('a flag that needs a whole answer is refused', () => {
  expect(() => printerFor({ sortBy: '.metadata.name' })).toThrow('--sort-by does not go with a watch');
});
