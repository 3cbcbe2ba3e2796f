import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { delimiter } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import type { ConnectionFlags } from '../../../../../shared/kube/kubeconfig/connection.ts';
import { podConnection, resolveContext } from '../../../../../shared/kube/kubeconfig/context.ts';
import { loadKubeconfig } from '../../../../../shared/kube/kubeconfig/load.ts';
import { chooseProxy } from '../../../../../shared/kube/kubeconfig/proxy.ts';
import { base64, echo, startKubeconfigLab } from '../../../support/kubeconfig-lab.ts';

const { sandbox, authority, server, listen, config, save, connect, ask, send } = await startKubeconfigLab();
const alice = await authority.issue('alice');
const clean = stringify(config());

describe('finding the kubeconfig', () => {
  test('the first file in KUBECONFIG wins, and missing ones are skipped', async () => {
    sandbox.write('team/token', 'first\n');
    const first = save(
      { 'current-context': 'b', users: [{ name: 'u', user: { tokenFile: 'token' } }] },
      'team/config',
    );
    const second = config({ token: 'second', as: 'nobody' });
    second.contexts.push({ name: 'b', context: { cluster: 'c', user: 'u' } });
    const KUBECONFIG = [sandbox.path('gone'), '', save(''), first, save(second), first].join(delimiter);
    const kubeconfig = await loadKubeconfig(undefined, { KUBECONFIG });
    expect(kubeconfig).toMatchObject({ contextNames: ['b', 'prod'], currentContext: 'b' });
    const { name, namespace, connection } = resolveContext(kubeconfig, {});
    expect([name, namespace]).toEqual(['b', 'default']);
    expect((await connection.credentials()).headers).toEqual({ authorization: 'Bearer first' });
  });

  test('the flag comes before KUBECONFIG, and that before the home directory', async () => {
    save({ 'current-context': 'home' }, 'home/.kube/config');
    const env = { HOME: sandbox.path('home'), KUBECONFIG: save({ 'current-context': 'env' }) };
    expect((await loadKubeconfig(save(clean), env)).currentContext).toBe('prod');
    expect((await loadKubeconfig(undefined, env)).currentContext).toBe('env');
    expect((await loadKubeconfig(undefined, { ...env, KUBECONFIG: '' })).currentContext).toBe('home');
  });

  test('without one, flags are enough, and nothing else is tried', async () => {
    await expect(loadKubeconfig(sandbox.path('gone'), {})).rejects.toThrow(/no such file.*--kubeconfig/);
    const none = await loadKubeconfig(undefined, sandbox.env);
    expect(() => resolveContext(none, {})).toThrow(/no kubeconfig at .*\.kube.config; pass --kubeconfig/);
    const { connection } = resolveContext(none, {
      server,
      token: 'flag',
      certificateAuthority: authority.certFile,
    });
    expect((await ask(connection)).headers.authorization).toEqual(['Bearer flag']);
  });

  test('a broken entry fails only the context that uses it', async () => {
    const contexts = ['shape', 'twice', 'gone'].map((name) => ({ name, context: { cluster: name } }));
    const good = config();
    const clusters = [
      ...good.clusters,
      { name: 'shape', cluster: [1] },
      { name: 'twice' },
      { name: 'twice' },
    ];
    const kubeconfig = await loadKubeconfig(
      save({ ...good, clusters, contexts: [...good.contexts, ...contexts] }),
      {},
    );
    for (const { name } of contexts)
      expect(() => resolveContext(kubeconfig, { context: name })).toThrow(`"${name}"`);
    expect((await ask(resolveContext(kubeconfig, {}).connection)).url).toBe('/api');
  });
});

describe('a kubeconfig as people save it', () => {
  test.for<[string, string | Buffer]>([
    ['JSON', JSON.stringify(config(), undefined, '\t')],
    ['CRLF', clean.replaceAll('\n', '\r\n')],
    ['CR', clean.replaceAll('\n', '\r')],
    ['a byte order mark', `\ufeff${clean}`],
    ['UTF-16 from PowerShell', Buffer.from(`\ufeff${clean}`, 'utf16le')],
    ['comments and empty sections', `# mine\n---\n${clean}preferences: {}\nextensions:\n`],
    ['null fields', clean.replace('token: mine', 'token: mine\n      exec: null\n      as-groups:')],
    ['anchors', `base: &base {token: mine}\n${clean.replace('token: mine', '<<: *base')}`],
    ['a key set twice', `current-context: old\n${clean}`],
    ['a second document', `${clean}---\ncurrent-context: other\n`],
  ])('%s', async ([, content]) => {
    writeFileSync(sandbox.path('saved'), content);
    const { connection } = resolveContext(await loadKubeconfig(sandbox.path('saved'), {}), {});
    expect((await ask(connection)).headers.authorization).toEqual(['Bearer mine']);
  });

  test.for(['0123', '1.30', '1e3', 'true', '__proto__'])('the name %s stays as written', async (name) => {
    const kubeconfig = await loadKubeconfig(save(clean.replaceAll(': prod', `: ${name}`)), {});
    expect(resolveContext(kubeconfig, { context: name }).name).toBe(name);
  });
});

describe('what the server is sent', () => {
  test('a rotated token or certificate takes effect at once', async () => {
    const connection = await connect(
      config({ tokenFile: 'token', 'client-certificate': 'crt', 'client-key': 'key' }),
    );
    for (const name of ['old', 'new']) {
      const { cert, key } = await authority.issue(name);
      for (const [file, text] of Object.entries({ token: `${name}\r\n`, crt: cert, key })) save(text, file);
      expect(await ask(connection)).toMatchObject({
        clientName: name,
        headers: { authorization: [`Bearer ${name}`] },
      });
    }
  });

  test('inline certificates, a password, a path and a server name', async () => {
    const user = {
      'client-certificate-data': base64(alice.cert),
      'client-key-data': base64(alice.key),
      username: 'zoë',
      password: 'a:b',
    };
    const cluster = {
      server: `${server}/k8s/c-1/`,
      'tls-server-name': 'api.test',
      'certificate-authority': null,
      'certificate-authority-data': base64(authority.cert),
    };
    expect(await send(config(user, cluster))).toMatchObject({
      url: '/k8s/c-1/api',
      name: 'api.test',
      clientName: 'alice',
      headers: { authorization: [`Basic ${base64('zoë:a:b')}`] },
    });
  });

  test("a password in the server's address is sent, and not kept in it", async () => {
    const connection = await connect(config({}, { server: server.replace('//', '//a:p%40ss@') }));
    expect(connection.server.href).toBe(`${server}/`);
    expect((await ask(connection)).headers.authorization).toEqual([`Basic ${base64('a:p@ss')}`]);
  });

  test('impersonation repeats its headers', async () => {
    const user = {
      as: 'zoë',
      'as-uid': 7,
      'as-groups': ['a,b', 'c'],
      'as-user-extra': { 'acme.com/team': ['x', 'y'] },
    };
    expect((await send(config(user))).headers).toMatchObject({
      'impersonate-user': [Buffer.from('zoë').toString('latin1')],
      'impersonate-uid': ['7'],
      'impersonate-group': ['a,b', 'c'],
      'impersonate-extra-acme.com%2fteam': ['x', 'y'],
    });
  });

  test('flags override the file', async () => {
    const user = { tokenFile: 'gone', as: 'a', 'as-groups': ['old'] };
    const cluster = {
      server: 'https://127.0.0.1:1',
      'tls-server-name': 'old.test',
      'certificate-authority': 'gone',
    };
    const flags = {
      server,
      token: 'flag',
      as: 'b',
      asGroup: ['new'],
      clientCertificate: alice.certFile,
      clientKey: alice.keyFile,
    };
    for (const trust of [{ certificateAuthority: authority.certFile }, { insecureSkipTlsVerify: true }]) {
      expect(await send(config(user, cluster), { ...flags, ...trust })).toMatchObject({
        clientName: 'alice',
        headers: { authorization: ['Bearer flag'], 'impersonate-user': ['b'], 'impersonate-group': ['new'] },
      });
    }
  });

  test.for(['http://', ''])('plain HTTP gets no credentials (scheme "%s")', async (scheme) => {
    const { headers } = await send(
      config(undefined, { server: scheme + (await listen(createServer(echo))) }),
    );
    expect(headers.accept).toEqual(['application/json']);
    expect(headers.authorization).toBeUndefined();
  });
});

test.for<[RegExp, object | string, ConnectionFlags?]>([
  [/not valid YAML; correct line 2/, 'users:\n- token: SECRET: x\n'],
  [/aliases/, 'password: *SECRET\n'],
  [/expected kubeconfig fields/, 'SECRET'],
  [/no contexts/, ''],
  [/no current context.*--context/, { ...config(), 'current-context': '' }],
  [/no context "typo".*get-contexts/, config(), { context: 'typo' }],
  [/no user "typo"/, config(), { user: 'typo' }],
  [/server is missing/, config({}, { server: null })],
  [/server is not a URL/, config({}, { server: 'https://a:SECRET@' })],
  [/proxy-url is not/, config({}, { 'proxy-url': 'ftp://a:SECRET@proxy.test' })],
  [/insecure-skip-tls-verify are both set/, config({}, { 'insecure-skip-tls-verify': 'yes' })],
  [/cannot read certificate-authority .*gone: no such file/, config({}, { 'certificate-authority': 'gone' })],
  [/token holds a list/, config({ token: ['SECRET'] })],
  [/line break/, config({ token: 'SECRET\nSECRET' })],
  [/token and a password/, config({ token: 'SECRET', password: 'SECRET' })],
  [/has no key/, config({ 'client-certificate': alice.certFile })],
  [
    /client-key-data is not PEM/,
    config({ 'client-certificate': alice.certFile, 'client-key-data': 'SECRET' }),
  ],
  [
    /client-key takes a path/,
    config({ 'client-certificate': alice.certFile, 'client-key': '-----BEGIN SECRET' }),
  ],
  [/needs a user; add --as/, config(), { asGroup: ['admins'] }],
  [/dropped "gcp"/, config({ 'auth-provider': { name: 'gcp', config: { 'access-token': 'SECRET' } } })],
])('bad input gets one line and no secret: %s', async ([message, content, flags]) => {
  const error = await send(content, flags).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain('\n');
  expect(['BadConfig', 'LoginFailed']).toContain(error.code);
  expect(inspect(error)).not.toContain('SECRET');
});

test.for<[host: string, noProxy: string, proxied: boolean]>([
  ['api.corp.test', '', true],
  ['localhost', '', false],
  ['127.0.0.9', '', false],
  ['[::1]', '', false],
  ['api.corp.test', '*', false],
  ['api.corp.test', 'other.test, CORP.test', false],
  ['api.mycorp.test', 'corp.test', true],
  ['corp.test', '.corp.test', true],
  ['api.corp.test', '*.corp.test', false],
  ['corp.test', 'corp.test:443', false],
  ['corp.test:6443', 'corp.test:443', true],
  ['192.0.2.1', '192.0.2.0/24', false],
  ['192.0.2.1', '192.0.3.0/24,2.1,192.0.2.0/99', true],
  ['[2001:db8::1]', '2001:db8::/32', false],
  ['[2001:db8::1]:6443', '[2001:db8:0::1]:6443', false],
])('%s with NO_PROXY=%s goes through the proxy: %s', ([host, no_proxy, proxied]) => {
  const proxy = chooseProxy(new URL(`https://${host}`), { HTTPS_PROXY: 'proxy.test:3128', no_proxy });
  expect(proxy?.href).toBe(proxied ? 'http://proxy.test:3128/' : undefined);
});

describe('in a pod', () => {
  const dir = sandbox.path('account');
  for (const [file, text] of Object.entries({ token: 'pod', namespace: 'fed', 'ca.crt': authority.cert })) {
    save(text, `account/${file}`);
  }
  const env = {
    ...sandbox.env,
    KUBERNETES_SERVICE_HOST: '2001:db8::1',
    KUBERNETES_SERVICE_PORT: '6443',
    HTTPS_PROXY: 'http://proxy.test',
  };

  test('the ServiceAccount serves where there is no kubeconfig', async () => {
    const { namespace, connection } = resolveContext(await loadKubeconfig(undefined, env), {}, dir);
    expect(namespace).toBe('fed');
    expect(await connection.credentials()).toEqual({
      ca: authority.cert,
      headers: { authorization: 'Bearer pod' },
    });
  });

  test("an agent reaches its own API server without the hub's proxy", async () => {
    const own = await podConnection(undefined, env, dir);
    expect([own.server.host, own.proxyUrl]).toEqual(['[2001:db8::1]:6443', undefined]);
    const given = await podConnection(save(config({}, { server: 'https://api.test' })), env, dir);
    expect([given.server.host, given.proxyUrl]).toEqual(['api.test', undefined]);
  });

  test('an agent without a token says what to pass', async () => {
    await expect(podConnection(undefined, env, sandbox.path('gone'))).rejects.toThrow('pass --kubeconfig');
  });
});
