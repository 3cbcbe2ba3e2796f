import type { Connection } from '../../../shared/kube/connection.ts';

const extraPrefix = 'impersonate-extra-';

const base64 = (text: string | undefined): string | undefined => text && Buffer.from(text).toString('base64');

/**
 * A kubeconfig in which kubectl connects as the plugin does. It holds the result of the plugin's login, since a kubectl
 * for each cluster would otherwise run the login program again, or race to use one refresh token.
 */
export async function kubeconfigFor(connection: Connection): Promise<string> {
  const { ca, cert, key, headers } = await connection.credentials();
  // A header holds UTF-8 bytes as Latin-1.
  const values = (header: string): string[] =>
    [headers[header] ?? []].flat().map((value) => Buffer.from(value, 'latin1').toString());
  const [, scheme, secret = ''] = /^(\S+) (.*)$/s.exec(String(headers.authorization ?? '')) ?? [];
  const [username, ...password] = Buffer.from(secret, 'base64').toString().split(':');
  const extras = Object.keys(headers).filter((header) => header.startsWith(extraPrefix));
  const user = {
    ...(scheme === 'Basic' ? { username, password: password.join(':') } : { token: secret || undefined }),
    'client-certificate-data': base64(cert),
    'client-key-data': base64(key),
    as: values('impersonate-user')[0],
    'as-uid': values('impersonate-uid')[0],
    'as-groups': values('impersonate-group'),
    'as-user-extra': Object.fromEntries(
      extras.map((header) => [decodeURIComponent(header.slice(extraPrefix.length)), values(header)]),
    ),
  };
  const cluster = {
    server: connection.server.href,
    'certificate-authority-data': base64(ca),
    'tls-server-name': connection.tlsServerName,
    'insecure-skip-tls-verify': connection.insecureSkipTlsVerify,
    'proxy-url': connection.proxyUrl?.href,
  };
  const name = 'fed';
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster }],
    users: [{ name, user }],
  });
}
