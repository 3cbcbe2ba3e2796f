import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { DirectoryBucket } from '../../../../../agent/hub/store/directory.ts';
import { listBucket, testBucketContract } from '../../../support/bucket-contract.ts';
import { MemoryBucket } from '../../../support/memory-bucket.ts';

const { signal } = new AbortController();
const data = Buffer.from('data');

function create() {
  const parent = mkdtempSync(join(tmpdir(), 'kubectl-fed-'));
  onTestFinished(() => rmSync(parent, { recursive: true }));
  const path = join(parent, 'data');
  return { path, bucket: new DirectoryBucket(path) };
}

describe('a directory', () => {
  testBucketContract(() => create().bucket);
});
describe('the memory bucket of the tests', () => {
  testBucketContract(() => new MemoryBucket());
});

test('only the owner can read the files and their names', async () => {
  const { path, bucket } = create();
  await bucket.put('a/1', data, signal);
  expect(['', 'a', 'a/1'].map((name) => statSync(join(path, name)).mode & 0o777)).toEqual([
    0o700, 0o700, 0o600,
  ]);
});

test('without a path, the directory is removed when the process exits', () => {
  const { path } = create();
  const module = new URL('../../../../../agent/hub/store/directory.ts', import.meta.url).href;
  const script = `import { openDirectory } from '${module}';
    const bucket = openDirectory(undefined);
    await bucket.put('a/1', Buffer.from('x'), new AbortController().signal);
    console.log(bucket.location);`;
  const env = { ...process.env, TMPDIR: path, TSX_DISABLE_CACHE: '1' };
  const output = execFileSync(process.execPath, ['--import=tsx', '--input-type=module', '-e', script], {
    env,
  });
  expect(output.toString()).toContain(join(path, 'fed-hub-'));
  expect(readdirSync(path).filter((name) => name.startsWith('fed-hub-'))).toEqual([]);
});

test('what a crash left half written is never listed, and goes at the first write', async () => {
  const { path, bucket } = create();
  for (const folder of ['.partial', 'lost+found']) {
    mkdirSync(join(path, folder), { recursive: true });
    writeFileSync(join(path, folder, 'left'), 'da');
  }
  expect(await listBucket(bucket)).toEqual([]);
  await bucket.put('a/1', data, signal);
  expect(readdirSync(join(path, '.partial'))).toEqual([]);
  expect(readdirSync(join(path, 'lost+found'))).toEqual(['left']);
});

test('a disk that fills up during a write keeps nothing of it', async () => {
  const { path, bucket } = create();
  await using handle = await open(import.meta.filename);
  const full = Object.assign(new Error('ENOSPC: no space left on device, write'), { code: 'ENOSPC' });
  using _ = vi.spyOn(Object.getPrototypeOf(handle), 'datasync').mockRejectedValueOnce(full);
  await expect(bucket.put('a/1', data, signal)).rejects.toMatchObject({
    code: 'TooLarge',
    message: `cannot write to ${path}: ENOSPC: no space left on device`,
  });
  expect(readdirSync(path, { recursive: true })).toEqual(['.partial']);
});

test('a path that cannot be a directory is a fault and not an empty store, until it can', async () => {
  const { path, bucket } = create();
  writeFileSync(path, '');
  await expect(bucket.put('a/1', data, signal)).rejects.toMatchObject({ code: 'Unavailable' });
  await expect(bucket.get('a/1', signal)).rejects.toMatchObject({ code: 'Unavailable' });
  await expect(listBucket(bucket)).rejects.toMatchObject({ code: 'Unavailable' });
  rmSync(path);
  await bucket.put('a/1', data, signal);
  expect(await listBucket(bucket)).toHaveLength(1);
});

test("writes succeed while a folder's last file is deleted, and no empty folder stays", async () => {
  const { path, bucket } = create();
  for (let index = 0; index < 50; index++)
    await Promise.all([bucket.put(`a/${index + 1}`, data, signal), bucket.delete(`a/${index}`, signal)]);
  expect(await listBucket(bucket)).toEqual([{ name: 'a/50', bytes: 4 }]);
  await bucket.delete('a/50', signal);
  expect(readdirSync(path)).toEqual(['.partial']);
});
