import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js';
import type { Manifest } from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import { refuse } from '../setup/check-input.ts';
import { checkManifests } from './check-manifests.ts';
import { type Located, parseDocuments } from './parse-documents.ts';

/** The objects in the files and directories of `-f`. */
export async function readManifests(paths: string[], recursive = false): Promise<Located<Manifest>[]> {
  if (paths.length === 0) refuse('apply needs -f with a file, a directory, or - for stdin');
  const documents: Located[] = [];
  for (const path of paths) {
    for (const file of await reading(path, () => filesAt(path, recursive))) {
      const text = await reading(file, () => readText(file));
      documents.push(...parseDocuments(text, file === '-' ? 'stdin' : file));
    }
  }
  const manifests = checkManifests(documents);
  if (manifests.length > 0) return manifests;
  refuse(
    `there is no object in ${paths.join(', ')}; to remove a Placement, use kubectl delete placement NAME`,
  );
}

async function filesAt(path: string, recursive: boolean): Promise<string[]> {
  if (path === '-' || !(await stat(path)).isDirectory()) return [path];
  const names = (await readdir(path, { recursive })).filter((name) => /\.(ya?ml|json)$/.test(name));
  return names.sort().map((name) => join(path, name));
}

async function readText(file: string): Promise<string> {
  const bytes = await (file === '-' ? buffer(process.stdin) : readFile(file));
  return new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes);
}

async function reading<T>(path: string, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (cause) {
    const { message } = FedError.from(cause);
    throw new FedError('Usage', `cannot read ${path}: ${message}; -f takes local UTF-8 files`, { cause });
  }
}
