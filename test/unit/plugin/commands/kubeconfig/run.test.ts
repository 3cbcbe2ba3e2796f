import { chmodSync, copyFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { copyEntries, renderKubeconfig } from '../../../../../plugin/commands/kubeconfig/run.ts';
import { resolveContext } from '../../../../../shared/kube/kubeconfig/context.ts';
import { loadKubeconfig } from '../../../../../shared/kube/kubeconfig/load.ts';
import { startKubeconfigLab } from '../../../support/kubeconfig-lab.ts';

const lab = await startKubeconfigLab();
const { sandbox } = lab;
const client = await lab.authority.issue('ann');
copyFileSync(lab.authority.certFile, sandbox.path('home/ca.crt'));
copyFileSync(client.certFile, sandbox.path('home/ann.crt'));
copyFileSync(client.keyFile, sandbox.path('home/ann.key'));
sandbox.write('home/token', 'from-file');
const apiVersion = 'client.authentication.k8s.io/v1';
const credential = JSON.stringify({ kind: 'ExecCredential', apiVersion, status: { token: 'from-program' } });
chmodSync(sandbox.write('home/login', `#!/bin/sh\necho '${credential}'`), 0o700);
const exec = { apiVersion, command: './login', interactiveMode: 'Never', provideClusterInfo: true };

async function render(login: object, flags = {}, clusters = ['eu-1']) {
  const file = lab.save(lab.config(login, { 'certificate-authority': 'ca.crt' }), 'home/config');
  const { entries, connection } = resolveContext(await loadKubeconfig(file, sandbox.env), flags);
  const plan = { server: connection.server, namespace: 'shop', clusters, currentContext: 'fleet' };
  return renderKubeconfig({ ...plan, ...copyEntries(entries, flags) });
}

test.each([
  ['a token', { token: '0123' }, {}, { headers: { authorization: ['Bearer 0123'] } }],
  ['a token file', { tokenFile: 'token' }, {}, { headers: { authorization: ['Bearer from-file'] } }],
  ['a login program', { exec }, {}, { headers: { authorization: ['Bearer from-program'] } }],
  ['a certificate', { 'client-certificate': 'ann.crt', 'client-key': 'ann.key' }, {}, { clientName: 'ann' }],
  [
    'flags',
    { tokenFile: 'token' },
    { token: 'flag', as: 'bob', asGroup: ['a,b'] },
    {
      headers: { authorization: ['Bearer flag'], 'impersonate-user': ['bob'], 'impersonate-group': ['a,b'] },
    },
  ],
])('%s logs in from a copy in another folder', async (_, login, flags, seen) => {
  expect(await lab.send(await render(login, flags), { context: 'eu-1' })).toMatchObject({
    url: '/apis/query.kubectl-fed.dev/v1alpha1/clusters/eu-1/proxy/api',
    ...seen,
  });
});

test('clusters named like the fleet contexts, or like a boolean, keep a context of their own', async () => {
  const config = parse(await render({ exec }, {}, ['fleet', 'fleet-strict', 'fleet-informer', 'no']), {
    version: '1.1',
  });
  const routeOf = ({ cluster }) =>
    config.clusters.find(({ name }) => name === cluster).cluster.server.split('v1alpha1/')[1];
  expect(config.contexts.map(({ name, context }) => [name, routeOf(context)])).toEqual([
    ['fleet', 'fleets/all/proxy'],
    ['fleet-strict', 'fleets/live/proxy'],
    ['fleet-informer', 'fleets/strict/proxy'],
    ['fleet.cluster', 'clusters/fleet/proxy'],
    ['fleet-strict.cluster', 'clusters/fleet-strict/proxy'],
    ['fleet-informer.cluster', 'clusters/fleet-informer/proxy'],
    ['no', 'clusters/no/proxy'],
  ]);
  expect(config.users[0].user.exec.provideClusterInfo).toBe(true);
});
