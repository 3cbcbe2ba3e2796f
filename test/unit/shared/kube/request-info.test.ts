import { expect, test } from 'vitest';
import { FedError } from '../../../../shared/base/errors.ts';
import { parseRequestInfo } from '../../../../shared/kube/request-info.ts';

function parse(line: string) {
  const [method, path, query] = line.split(/[ ?]/);
  return parseRequestInfo(method, path, new URLSearchParams(query));
}

test.each([
  ['GET /api/v1/pods', 'list|||pods||'],
  ['HEAD /apis/apps/v1/namespaces/shop/deployments/web/scale', 'get|apps|shop|deployments|web|scale'],
  ['DELETE /api/v1/namespaces/shop/pods/', 'deletecollection||shop|pods||'],
  ['GET /api/v1/namespaces/shop', 'get||shop|namespaces|shop|'],
  ['PUT /api/v1/namespaces/shop/finalize', 'update||shop|namespaces|shop|finalize'],
  ['GET /api/v1/watch/namespaces/shop/secrets/db', 'watch||shop|secrets|db|'],
  ['POST /api/v1/proxy/nodes/a/run', 'proxy|||nodes|a|'],
  ['GET /api/v1/namespaces/shop/%73ecrets', 'list||shop|secrets||'],
  ['GET /api/v1/namespaces/shop/pods/web%2Fexec', 'get||shop|pods|web|exec'],
  ['GET /api/v1/namespaces/shop/pods/web%252Fexec', 'get||shop|pods|web%2Fexec|'],
  ['GET /api/v1/namespaces/shop/pods/web?watch=1', 'get||shop|pods|web|'],
])('%s', (line, expected) => {
  const { verb, group, namespace, resource, name, subresource } = parse(line);
  expect([verb, group, namespace, resource, name, subresource].join('|')).toBe(expected);
});

test.each([
  ['watch', ['watch', 'watch=', 'watch=1', 'watch=no', 'w%61tch=True', 'watch=1&watch=0']],
  ['list', ['', 'watch=0', 'watch=FALSE', 'watch=false&watch=true', 'Watch=1', 'a=1;watch=1']],
])('the spellings of a %s', (verb, queries) => {
  expect(queries.filter((query) => parse(`GET /api/v1/pods?${query}`).verb !== verb)).toEqual([]);
});

test.each(['/', '/api', '/api/v1', '/apis/apps/v1', '/openapi/v3/apis/apps/v1'])(
  '%s is no resource',
  (path) => {
    expect(parse(`GET ${path}`)).toEqual({ type: 'nonResource', verb: 'get', path });
  },
);

test.each([
  'GET /api/v1/pods/../secrets',
  'GET /openapi/%2e%2E/api/v1/secrets',
  'GET /api/v1//secrets',
  'GET /api/v1/pods/%zz',
  'GET /api/v1/pods/\ud800',
  'GET /api/v1/watch',
  'DELETE /api/v1/watch/pods',
  'TRACE /api/v1/pods',
])('%s is refused', (line) => {
  expect(() => parse(line)).toThrow(expect.objectContaining({ code: 'BadRequest' }));
});

test('a random path is refused, or rebuilt into one that means the same however often it is read', () => {
  let seed = 4;
  const choose = (items) => items[(seed = (seed * 48_271) % 2_147_483_647) % items.length];
  const words =
    'namespaces namespaces shop pods secrets watch proxy exec status . .. %2e %2F %252F %3F %23 \\ é % a@b '.split(
      ' ',
    );
  const counts = { refused: 0, resource: 0, nonResource: 0 };
  for (let round = 0; round < 5000; round++) {
    const method = choose(['GET', 'GET', 'POST', 'DELETE']);
    const tail = Array.from({ length: choose([0, 1, 2, 3, 4, 5, 6]) }, () => choose(words));
    const path = [choose(['/api/v1', '/apis/apps/v1', '/apis', '']), ...tail].join('/');
    let info;
    try {
      info = parseRequestInfo(method, path, new URLSearchParams());
    } catch (error) {
      if (!(error instanceof FedError)) throw error;
      counts.refused++;
      continue;
    }
    counts[info.type]++;
    expect(new URL(info.path, 'https://127.0.0.1').pathname).toBe(info.path);
    expect(parseRequestInfo(method, info.path, new URLSearchParams())).toEqual(info);
  }
  expect(Math.min(...Object.values(counts))).toBeGreaterThan(500);
});
