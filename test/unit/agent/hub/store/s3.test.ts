/** Answers that a working server does not give. test/interop/store.test.ts has the real one. */
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { S3Bucket } from '../../../../../agent/hub/store/s3.ts';
import { listBucket } from '../../../support/bucket-contract.ts';

const { signal } = new AbortController();
const credentials = { accessKeyId: 'the-key-id', secretAccessKey: 'the-secret' };
const data = Buffer.from('data');

async function serve(listener: RequestListener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const settings = { bucket: 'fleet', prefix: 'fed/', endpoint, region: 'us-east-1' };
  const bucket = new S3Bucket(settings, { read: async () => ({ credentials }) });
  onTestFinished(() => {
    bucket.close();
    server.close().closeAllConnections();
  });
  return bucket;
}

const refuse = (status: number, code: string) =>
  serve(({ headers }, response) =>
    response
      .writeHead(status)
      .end(`<Error><Code>${code}</Code><Message>${headers.authorization}</Message></Error>`),
  );

test('an upload has the bucket in its path, and none of the checksums that older services refuse', async () => {
  let seen = '';
  const bucket = await serve(({ url, rawHeaders }, response) => {
    seen = `${url} ${rawHeaders.join(' ')}`;
    response.end();
  });
  await bucket.put('a/1', Buffer.alloc(3_000_000), signal);
  expect(seen).toMatch(/^\/fleet\/fed\/a\/1\b/);
  expect(seen).not.toMatch(/checksum|aws-chunked|trailer|100-continue/i);
});

test.each([
  [403, 'InvalidAccessKeyId', 'Unavailable'],
  [404, 'NoSuchBucket', 'Unavailable'],
  [403, 'QuotaExceeded', 'TooLarge'],
  [404, 'NoSuchKey', 'NotFound'],
])(
  'HTTP %d with %s is %s, and the message repeats nothing else of the answer',
  async (status, name, code) => {
    await expect((await refuse(status, name)).get('a/1', signal)).rejects.toMatchObject({
      code,
      message: `cannot read from s3://fleet/fed: ${name} (HTTP ${status})`,
    });
  },
);

test('a service that refuses to delete what is absent has done it all the same', async () => {
  await expect((await refuse(404, 'NoSuchKey')).delete('a/1', signal)).resolves.toBeUndefined();
});

test.each([
  '',
  '<html><body>Sign in</body></html>',
  '<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>',
])('the answer %j is not taken for a whole listing', async (body) => {
  const bucket = await serve((_, response) => response.end(body));
  await expect(listBucket(bucket)).rejects.toMatchObject({ code: 'Unavailable' });
});

test("a web server's 404 does not mean that a file is gone", async () => {
  const bucket = await serve((_, response) => response.writeHead(404).end('not found'));
  await expect(bucket.get('a/1', signal)).rejects.toMatchObject({ code: 'Unavailable' });
});

test('a download that breaks off fails', async () => {
  const bucket = await serve((_, response) =>
    response.writeHead(200, { 'content-length': 100 }).write(data, () => response.destroy()),
  );
  await expect(bucket.get('a/1', signal)).rejects.toMatchObject({ code: 'Unavailable' });
});

test('a download that stalls gives up its connection when it is cancelled', async () => {
  const cancel = new AbortController();
  let closed: Promise<unknown> | undefined;
  const bucket = await serve((_, response) => {
    closed = once(response, 'close');
    response
      .writeHead(200, { 'content-length': 100 })
      .write(data, () => setTimeout(() => cancel.abort(), 20));
  });
  await expect(bucket.get('a/1', cancel.signal)).rejects.toThrow('cannot read from');
  await closed;
});
