import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { tableLines } from '../../../plugin/clusters/table-lines.ts';

test('an outage does not shift the columns of clusters -w', async () => {
  async function* batches() {
    for (const status of [{ state: 'Ready', roundTripMs: 2 }, { state: 'APIServerDown' }]) {
      const object = { metadata: { name: 'eu-1' }, status: { ...status, kubernetesVersion: 'v1.34.3' } };
      yield [{ type: 'MODIFIED', object }];
    }
  }
  const [header, ...rows] = (await text(tableLines(batches(), {}))).trimEnd().split('\n');
  const column = header.indexOf('VERSION');
  expect(rows.map((row) => row.indexOf('v1.34.3'))).toEqual([column, column]);
});
