import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { reindentItems } from '../../../../../plugin/commands/get/reindent.ts';
import { renderJson, renderList } from '../../../../../plugin/commands/get/render.ts';
import { jsonList } from '../../../../../plugin/output/list.ts';
import { stringifyJson } from '../../../../../shared/base/json.ts';
import { syntheticPod } from '../../../../harness/synthetic-pods.ts';
import { answerOf, pods } from '../../../support/answers.ts';
import { anyKey, objectsWith, ordinaryKey } from '../../../support/json-objects.ts';

function pageOf(objects: object[]): Buffer {
  return Buffer.from(stringifyJson({ rows: objects.map((object) => ({ object })) }));
}

function printed(render: typeof renderJson, page: Buffer, state: 'fresh' | 'stale'): string {
  const packed = gzipSync(page);
  // The second cluster is printed in the memory of the first.
  const clusters = ['eu-1', 'us-east-1'].map((name) => ({
    coverage: { name, state, asOf: '2026-01-01T00:00:00Z', items: 1 },
    gaps: { unserved: [], absent: [] },
    parts: [{ target: 0, resource: pods, pages: [packed, packed] }],
  }));
  return Array.from(render(answerOf(...clusters)), String).join('');
}

function expectSameOutput(page: Buffer, state: 'fresh' | 'stale' = 'fresh'): void {
  expect(printed(renderJson, page, state)).toBe(
    printed((answer) => renderList(answer, jsonList), page, state),
  );
}

describe('JSON that is printed from bytes is the same as from objects', () => {
  const state = fc.constantFrom('fresh', 'stale');
  const origin = { name: 'eu-1', state: 'fresh' } as const;

  test('with ordinary keys, which never need the plain way', () => {
    fc.assert(
      fc.property(objectsWith(ordinaryKey), state, (objects, chosen) => {
        const page = pageOf([...objects, syntheticPod(1)]);
        expect(reindentItems(page, origin)).toBeDefined();
        expectSameOutput(page, chosen);
      }),
    );
  });

  test('with any keys', () => {
    fc.assert(
      fc.property(objectsWith(anyKey), state, (objects, chosen) => expectSameOutput(pageOf(objects), chosen)),
    );
  });

  test('when the page is damaged', () => {
    const whole = pageOf([{ z: [10, 'é\n', {}], metadata: { b: null, annotations: { k: 'v' } }, a: -1.5 }]);
    for (let at = 0; at < whole.length; at++) {
      expectSameOutput(whole.subarray(0, at));
      for (const put of ['', ' ', '"', '\\', ',', '0', 'a', '}', ']', '\xff']) {
        expectSameOutput(
          Buffer.concat([whole.subarray(0, at), Buffer.from(put, 'latin1'), whole.subarray(at + 1)]),
        );
      }
    }
  });

  test.each([
    ['no rows', '{"rows":[]}'],
    ['no metadata', '{"rows":[{"object":{"a":1}}]}'],
    ['a key twice', '{"rows":[{"object":{"metadata":{"a":1,"a":2}}}]}'],
    ['a key that JavaScript knows', '{"rows":[{"object":{"metadata":{"a":1,"__proto__":{"b":2}}}}]}'],
    ['other spellings', '{"rows":[{"object":{"metadata":{"a":[1.0,1E2,-0,1e400,"\\u003c\\/"]}}}]}'],
    ['deep nesting', `{"rows":[{"object":{"metadata":{"a":${'['.repeat(150)}${']'.repeat(150)}}}}]}`],
    [
      'indentation far longer than the page',
      `{"rows":[{"object":{"metadata":{"a":${'['.repeat(90)}${'0,'.repeat(5000)}0${']'.repeat(90)}}}}]}`,
    ],
  ])('with %s', (_, page) => expectSameOutput(Buffer.from(page)));
});
