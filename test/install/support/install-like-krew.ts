import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { z } from 'zod';
import { outputOf, type Sandbox } from '../../harness/sandbox.ts';
import { thisPlatform } from './serve-runtimes.ts';

const wrapped = z.string().refine((text) => text.split('\n').every((line) => line.length <= 80));

/** The rules of krew's `ValidatePlugin` and `validate-krew-manifest`, for the fields that we use. */
const pluginSchema = z.strictObject({
  apiVersion: z.literal('krew.googlecontainertools.github.com/v1alpha2'),
  kind: z.literal('Plugin'),
  metadata: z.strictObject({ name: z.string().regex(/^[\w-]+$/) }),
  spec: z.strictObject({
    version: z.string().regex(/^v\d+\.\d+\.\d+(-[\w.-]+)?$/),
    shortDescription: z.string().regex(/^.{1,70}$/),
    description: wrapped,
    caveats: wrapped,
    platforms: z
      .strictObject({
        selector: z.strictObject({ matchLabels: z.strictObject({ os: z.string(), arch: z.string() }) }),
        uri: z.url(),
        sha256: z.string().regex(/^[a-f0-9]{64}$/),
        bin: z.string().min(1),
      })
      .array()
      .nonempty(),
  }),
});

/**
 * Checks and does what `kubectl krew install --manifest FILE --archive FILE` does, with `root` as KREW_ROOT. Returns
 * the caveats, which krew prints.
 */
export async function installLikeKrew(sandbox: Sandbox, root: string, manifest: string, archive: string) {
  const { metadata, spec } = pluginSchema.parse(parse(readFileSync(manifest, 'utf8')));
  expect(basename(manifest)).toBe(`${metadata.name}.yaml`);

  const matching = spec.platforms.filter(
    ({ selector: { matchLabels } }) => `${matchLabels.os}-${matchLabels.arch}` === thisPlatform,
  );
  expect(matching).toHaveLength(1);
  const { sha256, bin } = matching[0]!;
  expect(createHash('sha256').update(readFileSync(archive)).digest('hex')).toBe(sha256);

  // krew unpacks only files and folders, and refuses a name that is absolute or has two dots in a row.
  const tar = async (...args: string[]) =>
    outputOf(await sandbox.run('tar', ['-zf', archive, ...args]), 'tar');
  expect(await tar('-tv')).not.toMatch(/^[^-d]/m);
  expect(await tar('-t')).not.toMatch(/^\/|\.\./m);
  const store = join(root, 'store', metadata.name, spec.version);
  mkdirSync(store, { recursive: true });
  await tar('-x', '-C', store);
  expect(readdirSync(store, { recursive: true, encoding: 'utf8' }).map((file) => basename(file))).toContain(
    'LICENSE',
  );

  mkdirSync(join(root, 'bin'));
  symlinkSync(join(store, bin), join(root, 'bin', `kubectl-${metadata.name}`));
  return spec.caveats;
}
