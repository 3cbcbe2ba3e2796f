import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { readManifests } from '../../../plugin/commands/placement/manifests/read.ts';

/** Sample manifests, and a directory from which to read them as `apply -f` does. */
export const dir = mkdtempSync(join(tmpdir(), 'fed-apply-'));
afterAll(() => rmSync(dir, { recursive: true }));

export function read(content: string | Buffer) {
  writeFileSync(join(dir, 'app.yaml'), content);
  return readManifests({ filename: [join(dir, 'app.yaml')] });
}

export const web = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: { replicas: 9 },
};
export const conf = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'conf' },
  data: { a: 'x\né\n' },
};
export const head = 'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n';
