import { readFileSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { outputOf, Sandbox } from '../harness/sandbox.ts';

const rules = 'manifests/monitoring/alerts.yaml';
const cases = 'test/interop/alert-cases.yaml';
const sandbox = new Sandbox();
afterAll(() => sandbox.stop());

const promtool = async (...args: string[]) => outputOf(await sandbox.run('promtool', args), 'promtool');
const read = (path: string) => readFileSync(path, 'utf8');

test('the alert rules are valid', async () => {
  expect(await promtool('check', 'rules', '--lint-fatal', rules)).toContain('SUCCESS');
});

test('each alert fires when it should, and not before', async () => {
  expect(await promtool('test', 'rules', cases)).toContain('SUCCESS');
  for (const { alert } of parse(read(rules)).groups[0].rules)
    expect(read(cases)).toContain(`alertname="${alert}"`);
});

test("the dashboard's queries are PromQL", async () => {
  const { panels } = JSON.parse(
    read('manifests/monitoring/dashboard.json').replaceAll('$__rate_interval', '1m'),
  );
  const queries = panels
    .flatMap(({ targets }) => targets)
    .map(({ expr }, n) => ({ record: `query${n}`, expr }));
  const file = sandbox.write(
    'dashboard.yaml',
    stringify({ groups: [{ name: 'dashboard', rules: queries }] }),
  );
  expect(await promtool('check', 'rules', file)).toContain(`SUCCESS: ${queries.length} rules`);
});
