// Generators of awkward objects, for the code that works on JSON's bytes.
import fc from 'fast-check';
import { asItem } from '../../../shared/fleet/rows.ts';

const text = fc.oneof(
  fc.string(),
  fc.string({ unit: 'binary' }),
  fc.constantFrom(',"managedFields":[', '\\', '"]', '\ud800', '\u007f\u0085\u202e', ':12345678901234567890'),
);
export const ordinaryKey = fc.oneof(
  fc.stringMatching(/^[ !#A_a-c]{0,3}$/),
  fc.constantFrom('metadata', 'annotations', 'managedFields', 'object'),
);
export const anyKey = fc.oneof({ arbitrary: ordinaryKey, weight: 8 }, text, fc.constantFrom('9', '10'));
const number = fc.oneof(fc.integer(), fc.double({ noNaN: true }), fc.bigInt(-(2n ** 63n), 2n ** 63n));
const stale = { name: 'eu-1', state: 'stale', asOf: '2026-01-01T00:00:00Z' } as const;
const plainObject = { noNullPrototype: true, maxKeys: 5 };

/** Lists of objects with such keys. Some have annotations that the plugin sets too. */
export function objectsWith(key: fc.Arbitrary<string>) {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(text, number, fc.constantFrom(true, false, null)),
      fc.array(tie('value'), { maxLength: 3 }),
      fc.dictionary(key, tie('value'), plainObject),
    ),
  }));
  const fields = fc.dictionary(key, value, plainObject);
  const ours = fc.constantFrom(
    ...Object.keys(asItem({ metadata: { name: 'a' } }, stale).metadata.annotations!),
  );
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
