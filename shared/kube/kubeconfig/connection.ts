import { dirname, resolve } from 'node:path';
import { unescape } from 'node:querystring';
import { FedError } from '../../base/errors.ts';
import type { Connection, Credentials } from '../connection.ts';
import { basic, bearer, fileSource, type Loader, type Login, pemSource } from './credentials.ts';
import { execLogin } from './exec-login.ts';
import { chooseProxy, parseProxyUrl } from './proxy.ts';
import type { Section } from './section.ts';

/** kubectl's connection flags, which override the kubeconfig. Their paths are relative to the working directory. */
export interface ConnectionFlags {
  context?: string;
  cluster?: string;
  user?: string;
  server?: string;
  certificateAuthority?: string;
  tlsServerName?: string;
  insecureSkipTlsVerify?: boolean;
  token?: string;
  clientCertificate?: string;
  clientKey?: string;
  as?: string;
  asUid?: string;
  asGroup?: string[];
}

export function buildConnection(
  { cluster, user }: { cluster: Section; user: Section },
  flags: ConnectionFlags,
  env: NodeJS.ProcessEnv,
): Connection {
  const address = serverUrl(cluster, flags.server);
  // The address may hold a password, which is left out so that the URL is safe to print.
  const server = new URL(address.origin + address.pathname);
  const ownProxy = cluster.text('proxy-url');
  const proxyUrl = ownProxy ? parseProxyUrl(ownProxy, 'proxy-url', cluster.error) : chooseProxy(server, env);
  const impersonation = impersonationHeaders(user, flags);
  // No credential is sent over plain HTTP, where anybody on the path could read it.
  if (server.protocol === 'http:') {
    return { server, proxyUrl, credentials: () => Promise.resolve({ headers: impersonation }) };
  }

  // Either flag replaces both of the kubeconfig's ways to trust the server.
  const insecure =
    flags.insecureSkipTlsVerify || (!flags.certificateAuthority && cluster.flag('insecure-skip-tls-verify'));
  const readCa =
    flags.insecureSkipTlsVerify && !flags.certificateAuthority
      ? undefined
      : pemSource(cluster, 'certificate-authority', flags.certificateAuthority);
  if (insecure && readCa)
    throw cluster.error('certificate-authority and insecure-skip-tls-verify are both set; remove one');
  // The kubeconfig's tls-server-name does not apply to a server from --server.
  const tlsServerName = flags.tlsServerName || (flags.server ? undefined : cluster.text('tls-server-name'));

  const login = chooseLogin(user, flags, env, (ca) => ({
    server: flags.server || cluster.text('server'),
    'tls-server-name': tlsServerName,
    'insecure-skip-tls-verify': insecure || undefined,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': ownProxy,
    'disable-compression': cluster.flag('disable-compression') || undefined,
    config: cluster
      .sections('extensions')
      .find((extension) => extension.text('name') === 'client.authentication.k8s.io/exec')
      ?.raw('extension'),
  }));

  const addressLogin = address.username && basic(unescape(address.username), unescape(address.password));

  async function credentials(): Promise<Credentials> {
    const ca = await readCa?.();
    const { authorization = addressLogin, cert, key } = await login.identity(ca);
    return { ca, cert, key, headers: { ...(authorization && { authorization }), ...impersonation } };
  }
  return {
    server,
    proxyUrl,
    tlsServerName,
    insecureSkipTlsVerify: insecure,
    credentials,
    rejected: login.rejected,
    close: login.close,
  };
}

function serverUrl(cluster: Section, flag: string | undefined): URL {
  const text = flag || cluster.text('server') || '';
  // kubectl, too, takes a bare host:port for plain HTTP.
  const url = URL.parse(text.includes('://') ? text : `http://${text}`);
  if (url && /^https?:$/.test(url.protocol)) return url;
  const problem = `server is ${text ? 'not a URL' : 'missing'}; write it like https://HOST:6443`;
  throw flag ? new FedError('BadConfig', `--${problem}`) : cluster.error(problem);
}

/** As in kubectl, a login program runs only if there is no token, password or certificate. */
function chooseLogin(
  user: Section,
  flags: ConnectionFlags,
  env: NodeJS.ProcessEnv,
  describeCluster: (ca: string | undefined) => object,
): Login {
  const readCert = pemSource(user, 'client-certificate', flags.clientCertificate);
  const readKey = readCert && pemSource(user, 'client-key', flags.clientKey);
  if (readCert && !readKey) throw user.error('client-certificate has no key; add client-key');
  const readHeader = staticHeader(user, flags.token) ?? providerHeader(user, env);
  if (!readHeader && !readCert && user.raw('exec'))
    return execLogin(user.section('exec'), env, describeCluster);
  return {
    identity: async () => ({
      cert: await readCert?.(),
      key: await readKey?.(),
      authorization: await readHeader?.(),
    }),
  };
}

function staticHeader(user: Section, flag: string | undefined): Loader | undefined {
  if (flag) return async () => bearer(flag, '--token');
  const [token, tokenFile, username, password] = ['token', 'tokenFile', 'username', 'password'].map((key) =>
    user.text(key),
  );
  if ((token || tokenFile) && (username || password))
    throw user.error('a token and a password are both set; remove one');
  if (tokenFile) {
    const file = resolve(dirname(user.file), tokenFile);
    const read = fileSource(file, 'tokenFile', user.error);
    if (!token) return async () => bearer(await read(), file);
    // The file is newer than the inline token, which is used only while the file is missing or empty.
    return async () => bearer((await read().catch(() => '')).trim() || token, file);
  }
  if (token) return async () => bearer(token, user.file);
  if (!username) return undefined;
  return async () => basic(username, password);
}

function providerHeader(user: Section, env: NodeJS.ProcessEnv): Loader | undefined {
  if (!user.raw('auth-provider')) return undefined;
  const provider = user.section('auth-provider');
  if (provider.text('name') !== 'oidc') {
    throw provider.error(
      `kubectl has dropped "${provider.text('name')}"; get a new kubeconfig from your cloud's CLI`,
    );
  }
  const config = provider.section('config');
  return async () => {
    const { oidcToken } = await import('./oidc.ts');
    return bearer(await oidcToken(config, env), user.file);
  };
}

function impersonationHeaders(user: Section, flags: ConnectionFlags): Credentials['headers'] {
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
