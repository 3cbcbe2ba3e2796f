import { X509Certificate } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { afterAll, describe, expect, test } from 'vitest';
import { readJoinFlags } from '../../../../../plugin/commands/setup/join-flags.ts';
import { refusal } from '../../../support/refusal.ts';

describe('join', () => {
  test('an omitted flag is no change, and an empty one clears', async () => {
    const flags = { tunnelUrl: '', hubCa: '', readGroups: [], editNamespaces: ['b', 'a', 'b'] };
    expect(await readJoinFlags({ ...flags, labels: ['a=b', 'c-', 'd='] })).toEqual({
      spec: { tunnelUrl: null, hubCA: null, readGroups: null, editNamespaces: ['a', 'b'] },
      labels: { a: 'b', c: null, d: '' },
    });
  });

  test.each([
    ...['core', 'v1', '*', '*.io', 'members.kubectl-fed.dev', 'query.kubectl-fed.dev'].map((group) => [
      { readGroups: ['apps', group] },
      /would open/,
    ]),
    ...['apps/v1', '""'].map((group) => [{ readGroups: [group] }, /not an API group/]),
    ...['kube-system', 'fed-system', 'fed-agent'].map((name) => [{ editNamespaces: [name] }, /cannot have/]),
    [{ debugNamespaces: ['fed-agent'] }, /--debug-namespaces cannot have fed-agent/],
    [{ editNamespaces: ['*'] }, /not a namespace name/],
    ...['env', 'a b=c', 'a=b c', '=b', 'a=b-'].map((label) => [{ labels: [label] }, /not a label/]),
    [{ tunnelUrl: 'wss://hub' }, /must be an https URL/],
    [{ interval: '999ms' }, /from 1s to 3600s/],
    [{ interval: '30' }, /not a duration/],
    [{ imagePullSecret: 'A' }, /not a Secret's name/],
    [{ memberContext: '' }, /is empty/],
    [{ for: 'control-plane' }, /add --dry-run/],
    [{ offline: true, hubUrl: 'https://hub' }, /needs the hub's CA.*get configmap fed-hub-ca/],
    [{ offline: true, hubCa: 'ca.crt' }, /needs --hub-url/],
    [{ offline: true, memberContext: 'a' }, /leave out --member-context/],
    [{ contexts: ['*'], replace: true }, /--replace is for one cluster/],
    [{ contexts: ['*'], memberContext: 'a' }, /--member-context is for one cluster/],
    [{ timeout: '1m' }, /only with --contexts/],
    [{ offline: true, replace: true }, /leave out --replace/],
  ] as [object, RegExp][])('%j is refused', async (flags, message) => {
    await expect(readJoinFlags(flags)).rejects.toThrow(refusal(message));
  });

  test.each([
    { httpsProxy: 'ops:s3cret@proxy:3128' },
    { httpsProxy: 'socks5://ops:s3cret@proxy' },
    { httpsProxy: 'http://ops:s3cret%@proxy' },
    { httpsProxy: 'http://ops:12/s3cret@proxy' },
    { httpsProxy: 'http://ops:12#s3cret@proxy' },
    { hubUrl: 'https://ops:s3cret@hub' },
    { hubCa: '-----BEGIN PRIVATE KEY-----\ns3cret' },
  ])('%j is refused without its password', async (flags) => {
    await expect(readJoinFlags(flags)).rejects.toThrow(refusal(/^--(?!.*s3cret)/));
  });
});

describe('--hub-ca', () => {
  const dir = mkdtempSync(join(tmpdir(), 'hub-ca-'));
  afterAll(() => rmSync(dir, { recursive: true }));
  const [first, second] = rootCertificates.map((pem) => new X509Certificate(pem).toString());
  const bundle = `${first}${second}`;
  async function read(content: string | Buffer) {
    const hubCa = join(dir, 'ca.pem');
    writeFileSync(hubCa, content);
    return (await readJoinFlags({ hubCa })).spec.hubCA;
  }

  test.each([
    ['Windows line ends and a byte order mark', `\ufeff${bundle.replaceAll('\n', '\r\n')}`],
    ["PowerShell's UTF-16", Buffer.from(`\ufeff${bundle}`, 'utf16le')],
    ['the indentation of a YAML file', bundle.replaceAll(/^/gm, '    ')],
    ['notes and a repeated certificate', `subject=CN = a\n${first}# b\n${second}${first}`],
    ['a private key', `-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n${bundle}`],
  ])('a file with %s gives just its certificates', async (_, content) => {
    expect(await read(content)).toBe(bundle);
  });

  test.each([
    ['', /holds no PEM certificate/],
    ['-----BEGIN EC PRIVATE KEY-----\nAAAA\n-----END EC PRIVATE KEY-----\n', /holds a private key/],
    [bundle.slice(0, -200), /certificate 2 .* cut short/],
  ])('a file that is empty, cut or only a key is refused', async (content, message) => {
    await expect(read(content)).rejects.toThrow(refusal(message, 'BadConfig'));
  });
});
