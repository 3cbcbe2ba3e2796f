import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { maxOpenedBytes } from '../../../../../../agent/hub/apiserver/merged/pages.ts';
import { readView } from '../../../../../../agent/hub/apiserver/merged/view.ts';
import { pageEvents } from '../../../../../../shared/member/page.ts';
import { fakeMember, fleetOf, pods } from '../../../../support/merged-lab.ts';

const names = (objects) => objects.map(({ metadata }) => metadata.name);

test("a cluster with an unreadable page is missing, and an informer's list fails", async () => {
  const [good, bad] = [fakeMember('a'), fakeMember('b')];
  good.write('x');
  bad.objects.set('x', 'no object');
  const { call, list, watch, warnings } = fleetOf(good, bad);
  expect(names((await list()).items)).toEqual(['x@a']);
  expect(warnings).toEqual([expect.stringContaining('cluster b is missing')]);
  expect(await watch()).toMatchObject({ outcome: 'ended', events: [{ type: 'ADDED' }] });
  call.context = 'fleet-informer';
  await expect(list()).rejects.toMatchObject({ code: 'Unavailable' });
});

const bomb = Buffer.concat(Array(1 + (maxOpenedBytes >> 20)).fill(gzipSync(Buffer.alloc(1 << 20))));
const chunk = { type: 'chunk', bytes: Buffer.alloc(16 << 20) };

test.each([
  ['page', [...pageEvents(bomb, 1, '1')]],
  ['list', Array(100).fill(chunk)],
])("one cluster's %s is over the limit, and the others are listed and watched", async (_, events) => {
  const good = fakeMember('a');
  good.write('x');
  const { list, watch, warnings } = fleetOf(good, {
    ...fakeMember('b'),
    async *list() {
      yield* events;
    },
  });
  expect(names((await list()).items)).toEqual(['x@a']);
  expect(warnings).toEqual([expect.stringMatching(/cluster b is missing \(TooLarge\).*limit of/)]);
  expect(await watch()).toMatchObject({ outcome: 'ended', events: [{ type: 'ADDED' }] });
});

test('members that print different columns share one table', async () => {
  const members = [fakeMember('a', ['Name', 'Age']), fakeMember('b', ['Name', 'Zone', 'Age'])];
  for (const member of members) member.write('x');
  const table = await fleetOf(...members).list(pods, { table: true, include: 'None' });
  expect(table.columnDefinitions.map(({ name }) => name)).toEqual(['Name', 'Cluster', 'Zone', 'Age']);
  expect(table.rows).toEqual([{ cells: ['x@a', 'a', null, 'Age'] }, { cells: ['x@b', 'b', 'Zone', 'Age'] }]);
});

test("client-go's metadata client gets metadata as JSON", async () => {
  const as = 'as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
  const view = readView(
    `application/vnd.kubernetes.protobuf;${as},application/json;${as}`,
    new URLSearchParams(),
  );
  const member = fakeMember('a');
  member.write('x');
  expect(await fleetOf(member).list(pods, view)).toMatchObject({
    kind: 'PartialObjectMetadataList',
    items: [{ kind: 'PartialObjectMetadata', metadata: { name: 'x@a' } }],
  });
});
