import { readFile } from 'node:fs/promises';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import type { MemberClusterSpec } from '../../shared/api/member-cluster.ts';
import { FedError } from '../../shared/fed-error.ts';
import { labelKeyPattern, labelValuePattern } from '../../shared/kube/label-selector.ts';
import type { Values } from '../cli/command.ts';
import { refuse } from './check-input.ts';
import { checkSpec, parseProxy, type ProxyLogin } from './check-spec.ts';
import { extractCertificates } from './extract-certificates.ts';
import type { joinOptions } from './options.ts';

/** A merge patch of one level: null removes a field, and one that is left out is kept. */
export type Changes<T> = { [K in keyof T]?: T[K] | null };

export interface JoinChanges {
  spec: Changes<MemberClusterSpec>;
  labels: Changes<Record<string, string>>;
  proxyLogin?: ProxyLogin;
}

export async function readJoinFlags(flags: Values<typeof joinOptions>): Promise<JoinChanges> {
  if (flags.memberContext === '')
    refuse("--member-context is empty; name the member's context, or leave it out");
  if (flags.for && !flags.dryRun) refuse('--for chooses what --dry-run prints; add --dry-run');
  const spec = checkSpec({ ...flags, hubCA: flags.hubCa && (await readCertificates(flags.hubCa)) });
  const given = (Object.entries(spec) as [string, string | string[] | undefined][]).flatMap(([key, value]) =>
    value === undefined ? [] : [[key, value.length > 0 ? value : null]],
  );
  return {
    spec: Object.fromEntries(given) as JoinChanges['spec'],
    labels: Object.fromEntries((flags.labels ?? []).map(parseLabel)),
    proxyLogin: flags.httpsProxy ? parseProxy(flags.httpsProxy).login : undefined,
  };
}

/** The result has its fields in a fixed order, so that it prints the same before and after it is stored. */
export function withChanges<T extends object>(stored: T | undefined, changes: Changes<T>): T {
  const entries = Object.entries({ ...stored, ...changes }).filter(([, value]) => value !== null);
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1))) as T;
}

function parseLabel(text: string): [key: string, value: string | null] {
  const [, key = '', value] = /^([^=]+)(?:=(.*)|-)$/.exec(text) ?? [];
  if (labelKeyPattern.test(key) && labelValuePattern.test(value ?? '')) return [key, value ?? null];
  refuse(`--labels: "${text}" is not a label; write env=prod to set one, or env- to remove it`);
}

async function readCertificates(file: string): Promise<string> {
  const bytes = await readFile(file).catch((cause: Error) => {
    throw new FedError('BadConfig', `cannot read --hub-ca: ${cause.message}; name a PEM file`, { cause });
  });
  return extractCertificates(legacyHookDecode(bytes), file);
}
