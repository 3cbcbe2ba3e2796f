import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';

const root = fileURLToPath(new URL('../..', import.meta.url));

const tree = {
  'shared/base/low.ts': 'export type Low = 1;',
  'shared/kube/high.ts': 'export type High = 1;',
  'shared/kube/kubeconfig/inner.ts': 'export {};',
  'agent/hub/peers/index.ts': 'export {};',
  'agent/hub/peers/inner.ts': 'export {};',
  'agent/member/main.ts': 'export {};',
  'plugin/commands/get/run.ts': 'export {};',
  'plugin/main.ts': 'export {};',
};

/** Runs the real linter, with the project's layers, on a small tree that also has these files. */
function lint(files: Record<string, string>) {
  const dir = mkdtempSync(join(tmpdir(), 'kubectl-fed-layers-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const name of ['oxlint.layers.js', 'package.json']) cpSync(join(root, name), join(dir, name));
  for (const [path, text] of Object.entries({ ...tree, ...files })) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
  }
  const args = [join(root, 'node_modules/oxlint/bin/oxlint'), '--config', 'oxlint.layers.js'];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd: dir, encoding: 'utf8' });
  return { status, output: stdout + stderr };
}

test('imports of lower layers pass', () => {
  const files = {
    'shared/kube/new.ts': "import type { Low } from '../base/low.ts'; import './high.ts';",
    'agent/hub/links/new.ts': "import '../peers/index.ts'; import '../../../shared/kube/high.ts';",
    'plugin/main.ts': "await import('./commands/get/run.ts');",
  };
  expect(lint(files)).toMatchObject({ status: 0 });
});

test.for([
  ['shared/base/new.ts', "import type { High } from '../kube/high.ts';", 'may not import shared/kube/'],
  ['shared/base/new.ts', "await import('../kube/high.ts');", 'may not import shared/kube/'],
  ['shared/base/new.ts', "type New = import('../kube/high.ts').High;", 'consistent-type-imports'],
  ['shared/base/new.ts', "import '../../plugin/main.ts';", 'may not import plugin/'],
  ['agent/hub/links/new.ts', "import '../../member/main.ts';", 'may not import agent/member/'],
  ['agent/hub/links/new.ts', "import '../peers/inner.ts';", 'through its index.ts'],
  ['plugin/commands/logs/new.ts', "import '../get/run.ts';", 'may not import plugin/commands/get/'],
  ['plugin/cli/new.ts', "import '../main.ts';", 'may not import plugin/main.ts'],
  ['agent/hub/utils.ts', 'export {};', 'agent/hub/utils.ts is in no layer'],
])('%s is refused with: %s', ([path, text, cause]) => {
  expect(lint({ [path]: text })).toEqual({ status: 1, output: expect.stringContaining(cause) });
});

test('two files that import each other’s types are refused', () => {
  const files = {
    'shared/base/low.ts': "import type { New } from './new.ts'; export type Low = New[];",
    'shared/base/new.ts': "import type { Low } from './low.ts'; export type New = Low[];",
  };
  expect(lint(files)).toEqual({ status: 1, output: expect.stringContaining('no-cycle') });
});
