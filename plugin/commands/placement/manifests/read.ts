import { execFile } from 'node:child_process';
import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js';
import type { Manifest } from '../../../../shared/api/placement.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { refuse } from '../../../cli/input.ts';
import { report } from '../../../cli/results.ts';
import { checkManifests, type Faults, type Located, maxFileBytes } from './check.ts';
import { parseDocuments } from './parse.ts';

type Flags = { filename?: string[]; recursive?: boolean; kustomize?: string };

/** It throws if there is neither an object nor a fault. */
export async function readManifests(
  flags: Flags,
): Promise<{ manifests: Located<Manifest>[]; faults: Faults }> {
  const { filename: paths = [], recursive = false, kustomize } = flags;
  if (kustomize !== undefined && (paths.length > 0 || recursive)) refuse('-k cannot be used with -f or -R');
  if (!kustomize && paths.length === 0)
    refuse('apply needs -f with a file, a directory or - for stdin, or -k with a kustomization directory');
  const faults: Faults = [];
  const reading = <T>(path: string, read: Promise<T>): Promise<T | void> =>
    read.catch((error: unknown) => {
      faults.push(`cannot read ${path}: ${FedError.from(error).message}; -f takes local UTF-8 files`);
    });
  const documents: Located[][] = [];
  if (kustomize)
    documents.push(parseDocuments(await runKustomize(kustomize), `kubectl kustomize ${kustomize}`, faults));
  for (const path of paths) {
    for (const file of (await reading(path, filesAt(path, recursive))) ?? []) {
      const text = await reading(file, readText(file));
      documents.push(parseDocuments(text ?? '', file === '-' ? 'stdin' : file, faults));
    }
  }
  const manifests = checkManifests(documents.flat(), faults);
  if (manifests.length + faults.length > 0) return { manifests, faults };
  refuse(
    `there is no object in ${kustomize ?? paths.join(', ')}; to remove a Placement, use kubectl delete placement NAME`,
  );
}

async function filesAt(path: string, recursive: boolean): Promise<string[]> {
  if (path === '-' || !(await stat(path)).isDirectory()) return [path];
  const files: string[] = [];
  // As in kubectl, a link to a directory is not followed.
  for (const entry of await readdir(path, { withFileTypes: true })) {
    const inner = join(path, entry.name);
    if (entry.isDirectory()) files.push(...(recursive ? await filesAt(inner, true) : []));
    else if (/\.(ya?ml|json)$/.test(entry.name)) files.push(inner);
  }
  return files.sort();
}

async function readText(file: string): Promise<string> {
  const bytes = await (file === '-' ? buffer(process.stdin) : readFile(file));
  if (bytes.length > maxFileBytes) refuse(`it is larger than the limit of ${maxFileBytes / 2 ** 20} MiB`);
  return new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes);
}

async function runKustomize(directory: string): Promise<string> {
  const run = promisify(execFile)('kubectl', ['kustomize', '--', directory], { maxBuffer: maxFileBytes });
  const { stdout, stderr } = await run.catch((error: NodeJS.ErrnoException & { stderr?: string }) => {
    if (error.code === 'ENOENT') refuse('-k runs kubectl kustomize, and there is no kubectl on the PATH');
    if (error.code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER')
      refuse(`kubectl kustomize ${directory} prints more than the limit of ${maxFileBytes / 2 ** 20} MiB`);
    const why = (error.stderr || error.message).replace(/^error: /im, '').replaceAll(/\s*\n/g, ' ');
    refuse(`kubectl kustomize ${directory} failed: ${why.trim()}`);
  });
  for (const line of stderr.split('\n').filter(Boolean)) report(`kustomize: ${line}`);
  return stdout;
}
