import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { reindentItems } from '../../plugin/commands/get/reindent.ts';
import { renderJson, renderList } from '../../plugin/commands/get/render.ts';
import { jsonList } from '../../plugin/output/list.ts';
import { parseJson, stringifyJson } from '../../shared/base/json.ts';
import { parseBody, parseLeanBody, toPage } from '../../shared/member/decode.ts';
import type { ListRequest } from '../../shared/member/member.ts';
import { syntheticPod } from '../harness/synthetic-pods.ts';
import { answerOf, pods } from './support/answers.ts';

// Code that works on JSON's bytes must give what parsing the whole gives.

const text = fc.oneof(
  fc.string(),
  fc.string({ unit: 'binary' }),
  fc.constantFrom(',"managedFields":[', '\\', '"]', '\ud800', '\u007f\u0085\u202e', ':12345678901234567890'),
);
const ordinaryKey = fc.oneof(
  fc.stringMatching(/^[ !#A_a-c]{0,3}$/),
  fc.constantFrom('metadata', 'annotations', 'managedFields', 'object'),
);
const anyKey = fc.oneof({ arbitrary: ordinaryKey, weight: 8 }, text, fc.constantFrom('9', '10'));
const number = fc.oneof(fc.integer(), fc.double({ noNaN: true }), fc.bigInt(-(2n ** 63n), 2n ** 63n));
const plainObject = { noNullPrototype: true, maxKeys: 5 };

function objectsWith(key: fc.Arbitrary<string>) {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(text, number, fc.constantFrom(true, false, null)),
      fc.array(tie('value'), { maxLength: 3 }),
      fc.dictionary(key, tie('value'), plainObject),
    ),
  }));
  const fields = fc.dictionary(key, value, plainObject);
  const ours = fc.constantFrom(...Object.keys(annotationsOfStaleItem()));
  const annotations = fc.option(fc.dictionary(fc.oneof(key, ours), text, plainObject));
  const known = fc.record(
    { annotations, managedFields: fc.array(fields, { maxLength: 2 }) },
    { requiredKeys: [] },
  );
  const object = fc
    .tuple(fields, fields, known, fields)
    .map(([before, own, more, after]) => ({ ...before, ...after, metadata: { name: 'a', ...own, ...more } }));
  return fc.array(object, { minLength: 1, maxLength: 3 });
}

function annotationsOfStaleItem() {
  return JSON.parse(printed(renderJson, pageOf([{ metadata: {} }]), 'stale')).items[0].metadata.annotations;
}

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

describe('cutting managed fields from the bytes of a list', () => {
  test('gives the page that parsing them gives', () => {
    const detail = fc.constantFrom('identity', 'metadata', 'object');
    fc.assert(
      fc.property(objectsWith(anyKey), fc.boolean(), detail, (items, table, chosen) => {
        const rows = items.map((object) => ({ cells: [object], object }));
        const json = stringifyJson(
          table
            ? { kind: 'Table', columnDefinitions: [], rows: chosen === 'object' ? rows : rows.map(bare) }
            : { items },
        );
        const request: ListRequest = { resource: pods, table, detail: chosen, timeoutMs: 1000 };
        expect(stringifyJson(toPage(parseLeanBody(Buffer.from(json)), request))).toBe(
          stringifyJson(toPage(parseBody(json), request)),
        );
      }),
    );
    function bare({ object }: { object: object }) {
      return { cells: ['a'], object };
    }
  });

  test('leaves none to parse, and takes no list that is cut short for a whole one', () => {
    const bytes = Buffer.from(JSON.stringify({ items: [syntheticPod(1)] }));
    expect(JSON.stringify(parseLeanBody(bytes))).not.toContain('FieldsV1');
    for (let end = 0; end < bytes.length; end += 7) {
      expect(() => parseLeanBody(bytes.subarray(0, end))).toThrow(
        expect.objectContaining({ code: 'APIError' }),
      );
    }
  });
});

test('a long integer is found wherever JSON can have one', () => {
  for (const json of ['[9007199254740993]', '[1,\n -9007199254740993]', '{"a": 123456789012345678901}']) {
    expect(stringifyJson(parseJson(json))).toBe(json.replaceAll(/\s/g, ''));
  }
});
