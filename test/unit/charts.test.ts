import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { chartsDir, generateCharts } from '../../.ci/charts/generate.ts';
import { parseTemplates } from '../../.ci/charts/template.ts';

test('the committed charts are what `npm run charts` writes', () => {
  const paths = readdirSync(chartsDir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
  const committed = paths.map((path) => [relative(chartsDir, path), readFileSync(path, 'utf8')]);
  expect(Object.fromEntries(committed)).toEqual(generateCharts());
});

test('a value whose field has left the manifest stops the generator', () => {
  const [template] = parseTemplates('a.yaml', 'spec: { count: 1 }');
  expect(() => template.set(['spec', 'replicas'], '.Values.replicas')).toThrow('a.yaml has no spec.replicas');
});

test("a manifest's own braces are no action", () => {
  const [template] = parseTemplates('a.yaml', "text: '{{ name }}'");
  expect(template.toString()).toContain(`'{{ "{{" }} name }}'`);
});
