import type { Credentials } from '../kube/connection.ts';
import type { Section } from './section.ts';

export interface ImpersonationFlags {
  as?: string;
  asUid?: string;
  asGroup?: string[];
}

export function impersonationHeaders(user: Section, flags: ImpersonationFlags): Credentials['headers'] {
  const extra = user.section('as-user-extra');
  const name = flags.as || user.text('as');
  const uid = flags.asUid || user.text('as-uid');
  const wanted: [header: string, values: string[]][] = [
    ['impersonate-user', name ? [name] : []],
    ['impersonate-uid', uid ? [uid] : []],
    ['impersonate-group', flags.asGroup?.length ? flags.asGroup : user.texts('as-groups')],
    ...extra.keys.map((key): [string, string[]] => [`impersonate-extra-${escapeKey(key)}`, extra.texts(key)]),
  ];
  const headers = wanted.filter(([, values]) => values.length > 0);
  if (headers.length > 0 && !name)
    throw user.error('a group, UID or extra to impersonate needs a user; add --as NAME');

  function encode(value: string): string {
    if (/\p{Cc}/u.test(value)) throw user.error('a name to impersonate holds a control character; remove it');
    // Headers go out as Latin-1, and the server reads their bytes as UTF-8.
    return Buffer.from(value).toString('latin1');
  }
  return Object.fromEntries(headers.map(([header, values]) => [header, values.map(encode)]));
}

function escapeKey(key: string): string {
  return encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');
}
