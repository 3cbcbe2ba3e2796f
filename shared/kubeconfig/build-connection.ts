import { unescape } from 'node:querystring';
import { FedError } from '../base/errors.ts';
import type { Connection, Credentials } from '../kube/connection.ts';
import { chooseLogin, type LoginFlags } from './choose-login.ts';
import { chooseProxy, parseProxyUrl, proxyAdvice } from './choose-proxy.ts';
import { type ImpersonationFlags, impersonationHeaders } from './impersonation-headers.ts';
import { basic } from './login.ts';
import { pemSource } from './pem-source.ts';
import type { Section } from './section.ts';

/** kubectl's connection flags, which override the kubeconfig. Their paths are relative to the working directory. */
export interface ConnectionFlags extends LoginFlags, ImpersonationFlags {
  context?: string;
  cluster?: string;
  user?: string;
  server?: string;
  certificateAuthority?: string;
  tlsServerName?: string;
  insecureSkipTlsVerify?: boolean;
}

export function buildConnection(
  { cluster, user }: { cluster: Section; user: Section },
  flags: ConnectionFlags,
  env: NodeJS.ProcessEnv,
): Connection {
  const address = serverUrl(cluster, flags.server);
  // Without the password that the address may hold, so that it is safe to print.
  const server = new URL(address.origin + address.pathname);
  const proxyUrl = ownProxy(cluster) ?? chooseProxy(server, env);
  const impersonation = impersonationHeaders(user, flags);
  // Whoever is on the path could read a credential sent over plain HTTP.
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
  // The kubeconfig's name belongs to the kubeconfig's server.
  const tlsServerName = flags.tlsServerName || (flags.server ? undefined : cluster.text('tls-server-name'));

  const login = chooseLogin(user, flags, env, (ca) => ({
    server: flags.server || cluster.text('server'),
    'tls-server-name': tlsServerName,
    'insecure-skip-tls-verify': insecure || undefined,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': cluster.text('proxy-url'),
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

function ownProxy(cluster: Section): URL | undefined {
  const text = cluster.text('proxy-url');
  if (!text) return undefined;
  const url = parseProxyUrl(text);
  if (!url) throw cluster.error(`proxy-url ${proxyAdvice}`);
  return url;
}
