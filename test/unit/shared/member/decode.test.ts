import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { stringifyJson } from '../../../../shared/base/json.ts';
import { parseBody, parseLeanBody, toPage } from '../../../../shared/member/decode.ts';
import type { ListRequest } from '../../../../shared/member/member.ts';
import { syntheticPod } from '../../../harness/synthetic-pods.ts';
import { pods } from '../../support/answers.ts';
import { anyKey, objectsWith } from '../../support/json-objects.ts';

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
