import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { type S3Access, S3Bucket } from '../../agent/hub/store/s3.ts';
import { createAuthority } from '../harness/authority.ts';
import { Sandbox } from '../harness/sandbox.ts';
import { listBucket, testBucketContract } from '../unit/support/bucket-contract.ts';
import { s3Keys, startS3 } from './support/start-s3.ts';

const { signal } = new AbortController();
const sandbox = new Sandbox();
let server: Awaited<ReturnType<typeof startS3>>;
let ca: string;
let prefixes = 0;
const names = Array.from({ length: 1005 }, (_, index) => `a/${1000 + index}`);

beforeAll(async () => {
  const authority = await createAuthority(sandbox, 's3');
  ca = authority.cert;
  server = await startS3(sandbox, await authority.issue('s3'));
  // The server caches what it has listed, so these are there before the first request.
  for (const folder of ['many/a', 'many/b/c', 'many-more/a'])
    mkdirSync(join(server.folder, folder), { recursive: true });
  for (const name of [...names, 'README', 'b/c/d', '../many-more/a/1'])
    writeFileSync(join(server.folder, 'many', name), 'x');
});
afterAll(() => sandbox.stop());

function open({ bucket = 'fleet', prefix = `fed/${++prefixes}/` } = {}, access: S3Access = {}) {
  const settings = { bucket, prefix, endpoint: `https://127.0.0.1:${server.port}`, region: 'us-east-1' };
  const opened = new S3Bucket(settings, { read: async () => ({ credentials: s3Keys[0], ca, ...access }) });
  onTestFinished(() => opened.close());
  return opened;
}

testBucketContract(open);

test("a listing of several pages is whole, and has nothing that is not the store's", async () => {
  expect((await listBucket(open({ prefix: 'many/' }))).map(({ name }) => name)).toEqual(names);
});

test('a bucket that does not exist is a fault, and neither empty nor a file that is gone', async () => {
  const bucket = open({ bucket: 'absent' });
  const fault = { code: 'Unavailable', message: expect.stringContaining('NoSuchBucket') };
  await expect(listBucket(bucket)).rejects.toMatchObject(fault);
  await expect(bucket.get('a/1', signal)).rejects.toMatchObject(fault);
});

test('a wrong key is refused, and the next call uses a corrected one', async () => {
  const access: S3Access = { credentials: { ...s3Keys[0], secretAccessKey: 'typo' } };
  const bucket = open({ prefix: 'keys/' }, access);
  await expect(listBucket(bucket)).rejects.toThrow(
    /^cannot list s3:\/\/fleet\/keys: SignatureDoesNotMatch \(HTTP 403\)$/,
  );
  access.credentials = s3Keys[1];
  expect(await listBucket(bucket)).toEqual([]);
});

test('a server whose CA is not trusted is refused', async () => {
  await expect(listBucket(open({}, { ca: undefined }))).rejects.toThrow('UNABLE_TO_VERIFY_LEAF_SIGNATURE');
});
