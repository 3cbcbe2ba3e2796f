import { chmodSync, existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { resolveContext } from '../../../../../shared/kube/kubeconfig/context.ts';
import { loadKubeconfig } from '../../../../../shared/kube/kubeconfig/load.ts';
import { startKubeconfigLab } from '../../../support/kubeconfig-lab.ts';

const { sandbox, config, save, ask } = await startKubeconfigLab();
const apiVersion = 'client.authentication.k8s.io/v1';

function program(folder: string): string {
  const credential = JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token: folder } });
  const file = save(`#!/bin/sh\n: > "$MARK"\necho '${credential}'\n`, `${folder}/cloud-login`);
  chmodSync(file, 0o700);
  return file;
}
const [onPath, namesake] = [program('bin'), program('downloads')];

const head = 'apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n';
const denyAll = `${head}credentialPluginPolicy: DenyAll\n`;
const allow = (entries: string) =>
  `${head}credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [${entries}]\n`;

let homes = 0;
/** Resolves with the token that reached the server, or with the error if no program ran. */
async function logIn(kuberc: string, { command = 'cloud-login', env = {}, ownEnv = [] } = {}) {
  const home = dirname(dirname(save(kuberc, `home-${++homes}/.kube/kuberc`)));
  const mark = `${home}/ran`;
  const exec = {
    apiVersion,
    command,
    interactiveMode: 'Never',
    env: [{ name: 'MARK', value: mark }, ...ownEnv],
  };
  const kubeconfig = await loadKubeconfig(save(config({ exec })), { ...sandbox.env, HOME: home, ...env });
  try {
    return (await ask(resolveContext(kubeconfig, {}).connection)).headers.authorization![0];
  } catch (error) {
    return existsSync(mark) ? 'the program ran' : error.message;
  }
}

test.for<[string, string, object?]>([
  ['no policy', `${head}# credentialPluginPolicy: DenyAll\naliases: [`],
  ['an empty policy', `${head}credentialPluginPolicy:`],
  ['an alias that only names the section', `${head}aliases: [{name: p, appendArgs: [credentialplugin]}]`],
  ['AllowAll', `${head}credentialPluginPolicy: AllowAll`],
  ['its name', allow('{name: other}, {name: cloud-login}')],
  ["its name in kubectl 1.36's field", allow('{command: cloud-login}')],
  ['its path', allow(`{command: ${onPath}}`)],
  ['its name, where the kubeconfig has its path', allow('{name: cloud-login}'), { command: onPath }],
  ['KUBERC=off', denyAll, { env: { KUBERC: 'off' } }],
  ['KUBECTL_KUBERC=false', denyAll, { env: { KUBECTL_KUBERC: 'false' } }],
  ['another file in KUBERC', denyAll, { env: { KUBERC: save(head) } }],
])('a login program runs with %s', async ([, kuberc, options]) => {
  expect(await logIn(kuberc, options)).toBe('Bearer bin');
});

test("a kubeconfig's PATH cannot put another program in the place of an allowed one", async () => {
  const ownEnv = [{ name: 'PATH', value: dirname(namesake) }];
  expect(await logIn(allow('{name: cloud-login}'), { ownEnv })).toBe('Bearer bin');
});

test.for<[string, string, RegExp, object?]>([
  ['DenyAll', denyAll, /may not run, as .*kuberc has credentialPluginPolicy DenyAll/],
  ['DenyAll in KUBERC', head, /DenyAll/, { env: { KUBERC: save(denyAll) } }],
  ['a BOM and CRLF', `\uFEFF${denyAll.replaceAll('\n', '\r\n')}`, /DenyAll/],
  ['JSON', '{"apiVersion":"kubectl.config.k8s.io/v1beta1","credentialPluginPolicy":"DenyAll"}', /DenyAll/],
  ['an older document first', `${head.replace('beta', 'alpha')}---\n${denyAll}`, /DenyAll/],
  ['a list that lacks it', allow('{name: other}'), /is not in the credentialPluginAllowlist/],
  ['a namesake in another folder', allow('{name: cloud-login}'), /is not in the/, { command: namesake }],
  ['a program that is absent', allow('{name: absent}'), /is not found/, { command: 'absent' }],
  ['a misspelt policy', `${head}credentialPluginPolicy: denyall`, /set credentialPluginPolicy to/],
  ['an empty list', allow(''), /missing or empty/],
  [
    'a list with no policy',
    `${head}credentialPluginAllowlist: [{name: cloud-login}]`,
    /needs "credentialPluginPolicy/,
  ],
  ['an entry with no command', allow('{name: cloud-login}, {}'), /one command/],
  ['a path that is not clean', allow('{name: /usr/../bin/x}'), /write each path/],
  ['broken YAML', `${denyAll}aliases: [`, /cannot be read/],
  ['a misspelt field', `${head}credentialPluginPolcy: DenyAll`, /cannot be read/],
  ['a capital letter', `${head}CredentialPluginPolicy: DenyAll`, /cannot be read/],
  ['an indented field', `${head}aliases:\n- name: g\n  credentialPluginPolicy: DenyAll`, /top level/],
  ['the policy in a second document', `${head}---\n${denyAll}`, /DenyAll/],
  ['a "#" earlier in the line', '{"aliases":[{"name":"#"}],"credentialPluginPolicy":"DenyAll"}', /DenyAll/],
  [
    'a kuberc that cannot be opened',
    head,
    /make it readable/,
    { env: { HOME: dirname(dirname(dirname(save('', 'odd-home/.kube/kuberc/file')))) } },
  ],
  ['a KUBERC that is absent', head, /check KUBERC/, { env: { KUBERC: sandbox.path('absent') } }],
])('no login program runs with %s', async ([, kuberc, message, options]) => {
  expect(await logIn(kuberc, options)).toMatch(message);
});

test('a context with a token needs no login program, and works under DenyAll', async () => {
  const user = { token: 'mine', exec: { apiVersion, command: 'cloud-login' } };
  const kubeconfig = await loadKubeconfig(save(config(user)), { ...sandbox.env, KUBERC: save(denyAll) });
  expect((await ask(resolveContext(kubeconfig, {}).connection)).headers.authorization).toEqual([
    'Bearer mine',
  ]);
});
