import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import type { Bucket, BucketFile } from '../../../agent/hub/store/index.ts';

const { signal } = new AbortController();

export async function listBucket(bucket: Bucket, folder?: string) {
  const files: BucketFile[] = [];
  for await (const page of bucket.list(folder, signal)) files.push(...page);
  return files.sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** What every back end promises. `open` gives an empty bucket each time. */
export function testBucketContract(open: () => Bucket) {
  test.each([1, 3_000_000])('a file of %d bytes comes back as it was put', async (size) => {
    const [bucket, data] = [open(), randomBytes(size)];
    await bucket.put('a/file', data, signal);
    expect((await bucket.get('a/file', signal)).equals(data)).toBe(true);
    expect(await listBucket(bucket)).toEqual([{ name: 'a/file', bytes: size }]);
  });

  test('a folder is listed apart from one whose name starts alike', async () => {
    const bucket = open();
    for (const name of ['a/1', 'a/2', 'ab/1']) await bucket.put(name, Buffer.from(name), signal);
    expect((await listBucket(bucket, 'a')).map(({ name }) => name)).toEqual(['a/1', 'a/2']);
    expect(await listBucket(bucket, 'b')).toEqual([]);
    expect(await listBucket(bucket)).toHaveLength(3);
  });

  test('a put and a delete may each be repeated, and what is absent is NotFound', async () => {
    const bucket = open();
    for (const _ of [1, 2]) await bucket.put('a/1', Buffer.from('x'), signal);
    for (const _ of [1, 2]) await bucket.delete('a/1', signal);
    await expect(bucket.get('a/1', signal)).rejects.toMatchObject({ code: 'NotFound' });
    expect(await listBucket(bucket)).toEqual([]);
  });

  test.each([
    '../a',
    'a/..',
    'a/../../b',
    '/a/b',
    'a',
    'a/',
    'a/b/c',
    'a\\b/c',
    'a/b\0',
    'a/b\n',
    '.partial/a',
  ])('the name %j is refused', async (name) => {
    const bucket = open();
    const refusal = { code: 'BadRequest' };
    await expect(bucket.put(name, Buffer.from('x'), signal)).rejects.toMatchObject(refusal);
    await expect(bucket.get(name, signal)).rejects.toMatchObject(refusal);
    await expect(bucket.delete(name, signal)).rejects.toMatchObject(refusal);
  });
}
