import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { builtIn, findBuiltIn } from '../../../../shared/kube/objects.ts';
import { ResourceClient } from '../../../../shared/kube/resource-client.ts';
import { prefixedTransport, rawTransport } from '../../../../shared/kube/transport.ts';
import { ManualClock } from '../../support/manual-clock.ts';

/** A server at the other end of a raw transport, which records each request as one line. */
function serve(answer: unknown = {}, status = 200) {
  const requests: string[] = [];
  const clock = new ManualClock();
  const transport = rawTransport(
    async ({ method, path, headers, body }, signal) => {
      requests.push(
        `${method} ${path}${body ? ` ${String(headers['content-type'])} ${await text(body)}` : ''}`,
      );
      if (answer === 'never')
        await new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
      return { status, headers: {}, body: Readable.from([Buffer.from(`${JSON.stringify(answer)}\n`)]) };
    },
    { clock, timeoutMs: 1000, maxAnswerBytes: 1024, signal: new AbortController().signal },
  );
  return { requests, clock, transport, pods: new ResourceClient(transport, builtIn.pods, 'shop') };
}

const path = '/api/v1/namespaces/shop/pods';
const fresh = { metadata: { name: 'a' } };
const stored = { metadata: { name: 'a', resourceVersion: '7' } };

test.each([
  ['get', (pods) => pods.get('a/b'), `GET ${path}/a%2Fb`],
  [
    'list',
    (pods) => pods.list({ labelSelector: 'a=b', limit: undefined }),
    `GET ${path}?labelSelector=a%3Db`,
  ],
  ['watch', (pods) => pods.watch({ resourceVersion: '7' }), `GET ${path}?watch=true&resourceVersion=7`],
  [
    'save a new object',
    (pods) => pods.save(fresh, { dryRun: 'All' }),
    `POST ${path}?dryRun=All application/json ${JSON.stringify(fresh)}`,
  ],
  [
    'save a stored object',
    (pods) => pods.save(stored),
    `PUT ${path}/a application/json ${JSON.stringify(stored)}`,
  ],
  [
    'patch',
    (pods) => pods.patch('a', { status: null }, { subresource: 'status' }),
    `PATCH ${path}/a/status application/merge-patch+json {"status":null}`,
  ],
  [
    'apply',
    (pods) => pods.apply(fresh, { fieldManager: 'm', force: true }),
    `PATCH ${path}/a?fieldManager=m&force=true application/apply-patch+yaml ${JSON.stringify(fresh)}`,
  ],
  ['jsonPatch', (pods) => pods.jsonPatch('a', []), `PATCH ${path}/a application/json-patch+json []`],
  ['delete', (pods) => pods.delete('a'), `DELETE ${path}/a`],
  [
    'delete on a condition',
    (pods) => pods.delete('a', { preconditions: { uid: 'u' } }),
    `DELETE ${path}/a application/json {"preconditions":{"uid":"u"}}`,
  ],
])('%s', async (_, call, expected) => {
  const { pods, requests } = serve({ items: [] });
  await call(pods);
  expect(requests).toEqual([expected]);
});

test('a list may cover all namespaces, and a cluster-scoped resource ignores the namespace', async () => {
  const { transport, requests } = serve({ items: [] });
  await new ResourceClient(transport, builtIn.leases).list();
  await new ResourceClient(prefixedTransport(transport, '/proxy'), builtIn.namespaces, 'shop').get('a');
  expect(requests).toEqual(['GET /apis/coordination.k8s.io/v1/leases', 'GET /proxy/api/v1/namespaces/a']);
});

test('a request for one object is not sent without its name or its namespace', async () => {
  const { pods, transport, requests } = serve();
  await expect(pods.delete('')).rejects.toMatchObject({ code: 'Internal' });
  await expect(new ResourceClient(transport, builtIn.pods).find('a')).rejects.toMatchObject({
    code: 'Internal',
  });
  expect(requests).toEqual([]);
});

test('only a 404 means that an object is absent', async () => {
  expect(await serve({}, 404).pods.find('a')).toBeUndefined();
  await expect(serve({}, 403).pods.find('a')).rejects.toMatchObject({ code: 'Forbidden' });
});

test('the items of a list are given their type, and an answer that is no list fails', async () => {
  const { items } = await serve({ apiVersion: 'v1', kind: 'PodList', items: [fresh] }).pods.list();
  expect(items).toEqual([{ apiVersion: 'v1', kind: 'Pod', ...fresh }]);
  for (const empty of [{ items: null }, {}])
    expect((await serve(empty).pods.list({ metadataOnly: true })).items).toEqual([]);
  await expect(serve({ kind: 'Status' }).pods.list()).rejects.toMatchObject({ code: 'UnexpectedAnswer' });
});

test('a type is found by its version and kind, and never guessed', () => {
  expect(findBuiltIn({ apiVersion: 'apps/v1', kind: 'Deployment' })).toMatchObject({
    group: 'apps',
    plural: 'deployments',
  });
  expect(findBuiltIn({ apiVersion: 'example.com/v1', kind: 'Deployment' })).toBeUndefined();
});

describe('a raw transport', () => {
  test('refuses an answer that is too large', async () => {
    await expect(serve('x'.repeat(2000)).pods.get('a')).rejects.toMatchObject({ code: 'TooLarge' });
  });

  test('gives up on a silent server', async () => {
    const { pods, clock } = serve('never');
    const failure = pods.get('a').catch((error) => error);
    await clock.advance(1000);
    expect(await failure).toMatchObject({ code: 'Timeout', message: 'no answer in 1s' });
  });
});
