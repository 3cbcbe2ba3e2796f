import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { parseFormat } from '../../../../plugin/output/format.ts';
import { parseTemplate } from '../../../../plugin/output/templates.ts';
import { findBinaries } from '../../../harness/find-binaries.ts';

const { kubectl } = await findBinaries();
beforeEach(() => void vi.stubEnv('PATH', dirname(kubectl) + delimiter + process.env.PATH));
afterEach(() => void vi.unstubAllEnvs());

const templateOf = (source: string, options = {}) =>
  parseTemplate('go-template', source, { allowsMissing: true, isTerminal: false, ...options });
const render = async (source: string, values: unknown[], options = {}) =>
  (await templateOf(source, options).render(values)).map(String);

test('a template sees a whole List, with $, define and large numbers as in kubectl', async () => {
  const list = { kind: 'List', items: [{ n: 9007199254740993n }, { n: 'é' }], coverage: { complete: true } };
  const source =
    '{{- define "n"}}<{{.n}}>{{end}}{{range .items}}{{template "n" .}}{{$.kind}}{{end}} {{.coverage.complete}}';
  expect(await render(source, [list])).toEqual(['<9007199254740993>List<é>List true']);
});

test('each value has an output of its own, even an empty one', async () => {
  expect(await render('{{index .a 0}}', [{ a: ['x'] }, { a: [''] }, { a: [1] }])).toEqual(['x', '', '1']);
  expect(await render('{{index .a 0}}', [])).toEqual([]);
});

test('a pipe gets the exact bytes, and a terminal inert text', async () => {
  const values = [{ data: Buffer.of(0xff, 0x1b).toString('base64') }];
  expect(await templateOf('{{base64decode .data}}').render(values)).toEqual([Buffer.of(0xff, 0x1b)]);
  expect(await render('{{base64decode .data}}', values, { isTerminal: true })).toEqual(['\ufffd^[']);
});

test.each([
  ['ok\n{{nope}}', {}, /^Go template, line 2: function "nope" not defined$/],
  ['{{index .a 1}}', {}, /^Go template, line 1: at <index .a 1>: .*out of range/],
  ['{{.b}}', { allowsMissing: false }, /no entry for key "b"$/],
])(
  '%j fails in one line that holds no data, though an earlier value passed',
  async (source, options, message) => {
    const failure = render(source, [{ a: [1, 2], b: 1 }, { a: ['hunter2'] }], options);
    await expect(failure).rejects.toThrow(message);
    await expect(failure).rejects.not.toThrow('hunter2');
  },
);

test.each([
  ['{{range $i, $pod := .items}}{{end}}', true],
  ['count: {{ len .items }}', true],
  ['{{index . "coverage"}}', true],
  ['{{- /* Prints {{.metadata.name}} */ -}}{{if .coverage.complete}}{{end}}', true],
  ['{{printf "%-9.9s a.b" "NAME"}}{{range .items}}{{end}}', true],
  ['{{"items"}} {{.kind}}', false],
  ['{{range .spec.volumes}}{{with .configMap}}{{.items}}{{end}}{{end}}', false],
])('%s is for the List: %s', (source, readsList) => {
  expect(templateOf(source).readsList).toBe(readsList);
});

test('without kubectl, it says so', async () => {
  vi.stubEnv('PATH', '/nonexistent');
  await expect(render('x', [{}])).rejects.toThrow('-o go-template needs kubectl');
});

test('a file that is given in place of a template is not printed as one', () => {
  expect(() => parseFormat({ template: 'package.json' })).toThrow('use -o go-template-file');
});

test('a template file in UTF-16 without a BOM is refused', () => {
  const file = join(mkdtempSync(join(tmpdir(), 'template-')), 'names.tmpl');
  onTestFinished(() => rmSync(dirname(file), { recursive: true }));
  writeFileSync(file, '{{.kind}}', 'utf16le');
  expect(() => parseFormat({ output: `go-template-file=${file}` })).toThrow('a UTF-8 text file');
});
