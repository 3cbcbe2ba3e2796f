import { expect, test } from 'vitest';
import { kubeconfigFor } from '../../../../../plugin/commands/describe/kubeconfig.ts';
import { buildConnection } from '../../../../../shared/kube/kubeconfig/connection.ts';
import { toSection } from '../../../../../shared/kube/kubeconfig/section.ts';

const pem = (label: string) =>
  Buffer.from(`-----BEGIN ${label}-----\nAAAA\n-----END ${label}-----\n`).toString('base64');
const server = 'https://plane.example/prefix';

test.each([
  [
    { server, 'certificate-authority-data': pem('CERTIFICATE'), 'tls-server-name': 'plane' },
    { token: 'secret' },
  ],
  [
    { server, 'proxy-url': 'http://me:secret@proxy.example:3128/' },
    { username: 'me', password: 'a:b' },
  ],
  [
    { server, 'insecure-skip-tls-verify': true },
    { 'client-certificate-data': pem('CERTIFICATE'), 'client-key-data': pem('PRIVATE KEY') },
  ],
  [
    { server },
    {
      token: 'secret',
      as: 'zoë',
      'as-uid': '7',
      'as-groups': ['a,b', 'c'],
      'as-user-extra': { 'Team/x': ['é'] },
    },
  ],
])('kubectl connects as the plugin does with %j and %j', async (cluster, user) => {
  const connection = buildConnection({ cluster: toSection(cluster, ''), user: toSection(user, '') }, {}, {});
  const { clusters, users } = JSON.parse(await kubeconfigFor(connection));
  expect(clusters[0].cluster).toEqual({ 'insecure-skip-tls-verify': false, ...cluster });
  expect(users[0].user).toEqual({ 'as-groups': [], 'as-user-extra': {}, ...user });
});
