import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { getSystemErrorMap } from 'node:util';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { FedError } from '../../base/errors.ts';
import type { Connection, Credentials } from '../connection.ts';
import type { Section } from './section.ts';

export interface UserAuth extends Pick<Credentials, 'cert' | 'key'> {
  authorization?: string;
}

export interface Login extends Pick<Connection, 'rejected' | 'close'> {
  /** `ca` is the cluster's, which a login program may ask for. */
  identity(ca: string | undefined): Promise<UserAuth>;
}

export function basic(username: string, password = ''): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

export function bearer(token: string, source: string): string {
  const trimmed = token.trim();
  if (/^[ -~]+$/.test(trimmed)) return `Bearer ${trimmed}`;
  const problem = trimmed ? 'holds a line break or a character outside ASCII' : 'is empty';
  throw new FedError('LoginFailed', `the token from ${source} ${problem}; get a new one`);
}

/** Reads its file again on each call, so that rotation takes effect at once. */
export type Loader = () => Promise<string>;

/** The certificate or key that a flag names, else the one in the entry's `field` or `field-data`. */
export function pemSource(entry: Section, field: string, flag?: string): Loader | undefined {
  const [path, data] = [entry.text(field), entry.text(`${field}-data`)];
  if (!flag && path && data) throw entry.error(`${field} and ${field}-data are both set; remove one`);
  const fail = flag ? (problem: string) => new FedError('BadConfig', problem) : entry.error;
  const name = flag ? `--${field}` : field;

  function checked(pem: string, problem: string): string {
    if (!/-----BEGIN [^]*-----END /.test(pem)) throw fail(problem);
    return pem;
  }

  const file = flag ? resolve(flag) : path && resolve(dirname(entry.file), path);
  if (file) {
    // A key pasted where its path belongs must not be printed.
    if (/-----BEGIN|LS0tLS1CRUdJTi/.test(file))
      throw fail(`${name} takes a path; put contents, as base64, in ${field}-data`);
    const read = fileSource(file, name, fail);
    return async () => checked(await read(), `${name} ${file} is not PEM; get a new copy of it`);
  }
  if (!data) return undefined;
  const pem = checked(
    Buffer.from(data, 'base64').toString(),
    `${field}-data is not PEM in base64; get a new copy of it`,
  );
  return () => Promise.resolve(pem);
}

export function fileSource(file: string, name: string, fail: (problem: string) => FedError): Loader {
  return async () => {
    try {
      return legacyHookDecode(readFileSync(file));
    } catch (error) {
      throw fail(`cannot read ${name} ${file}: ${fileProblem(error)}; check the path`);
    }
  };
}

export function fileProblem(error: unknown): string {
  const { errno = 0, code = 'unknown error' } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno)?.[1] ?? code;
}
