import { dirname } from 'node:path';
import { rootCertificates } from 'node:tls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { readSystemRoots } from '../../../../shared/kube/system-roots.ts';
import { createAuthority } from '../../../harness/authority.ts';
import { echo, startKubeconfigLab } from '../../support/kubeconfig-lab.ts';

vi.mock('../../../../shared/kube/system-roots.ts', { spy: true });

const { sandbox, authority, serve, config, save, send } = await startKubeconfigLab();
const pem = (name: string) => `-----BEGIN CERTIFICATE-----\n${name}\n-----END CERTIFICATE-----`;
const file = (name: string) => save(`# ${name}\n${pem(name)}\n`, `${name}/ca.pem`);
const noCa = { 'certificate-authority': undefined };

test("the system's CAs are read once, and only for a verified server with no CA", async () => {
  const company = await (await createAuthority(sandbox, 'root')).intermediate('company');
  const server = await serve(echo, await company.issue('server'));
  const bundle = `\uFEFF${pem('damaged')}\n${company.cert}\n`.replaceAll('\n', '\r\n');
  vi.stubEnv('SSL_CERT_FILE', save(bundle));
  onTestFinished(() => void vi.unstubAllEnvs());

  await send(config());
  await send(config(undefined, { ...noCa, 'insecure-skip-tls-verify': true }));
  expect(readSystemRoots).not.toHaveBeenCalled();

  expect((await send(config(undefined, { ...noCa, server }))).url).toBe('/api');
  const untrusted = { code: 'UntrustedCertificate' };
  await expect(send(config(undefined, noCa))).rejects.toMatchObject(untrusted);
  // A kubeconfig's CA takes the place of the system's.
  await expect(
    send(config(undefined, { server, 'certificate-authority': authority.certFile })),
  ).rejects.toMatchObject(untrusted);
  expect(readSystemRoots).toHaveBeenCalledOnce();
});

const absent = sandbox.path('absent');
const store = {
  bundles: [absent, file('bundle'), file('later')],
  folders: [absent, dirname(file('folder'))],
};
/** Other systems always add the CAs that Node.js knows. */
const ours = (roots: string[]) => roots.filter(({ length }) => length < 100);

test.for<[string, object, string[]]>([
  ['no variable', {}, ['bundle', 'folder']],
  ['SSL_CERT_FILE', { SSL_CERT_FILE: file('own') }, ['own', 'folder']],
  [
    'SSL_CERT_DIR',
    { SSL_CERT_DIR: ['a', 'b'].map((name) => dirname(file(name))).join(':') },
    ['bundle', 'a', 'b'],
  ],
  ['NODE_EXTRA_CA_CERTS', { NODE_EXTRA_CA_CERTS: file('extra') }, ['bundle', 'folder', 'extra']],
  ['variables that lead nowhere', { SSL_CERT_FILE: absent, SSL_CERT_DIR: absent }, []],
])('with %s', ([, env, names]) => {
  const roots = readSystemRoots(env, store);
  expect(process.platform === 'linux' ? roots : ours(roots)).toEqual(names.map(pem));
});

test('a system with no store gets the CAs of Node.js', () => {
  expect(readSystemRoots({}, { bundles: [], folders: [] })).toEqual(
    expect.arrayContaining([...rootCertificates]),
  );
});
