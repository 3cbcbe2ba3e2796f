import { X509Certificate } from 'node:crypto';
import { lookup } from 'node:dns/promises';
import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { connect, isIP, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import type { Check, CheckId } from '../../../shared/api/checks.ts';
import { connectFirst } from '../../../shared/base/connect.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { Scope, systemClock } from '../../../shared/base/runtime.ts';
import {
  type CheckOptions,
  checkWatch,
  evaluateClock,
  evaluateExpiry,
  failed,
  failedWith,
  passed,
  runCheck,
  skipped,
} from '../../../shared/diagnose/checks.ts';
import { type ClusterDiagnosis, type FleetDiagnosis, isFailure } from '../../../shared/diagnose/diagnosis.ts';
import type { Selection } from '../../../shared/fleet/query.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import { bareHost, type Connection, portOf } from '../../../shared/kube/connection.ts';
import { proxyOptions } from '../../../shared/kube/dispatcher.ts';
import { networkError } from '../../../shared/kube/errors.ts';
import { basic } from '../../../shared/kube/kubeconfig/credentials.ts';
import { loadKubeconfig } from '../../../shared/kube/kubeconfig/load.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { readConnectionFlags } from '../../cli/input.ts';
import { checkFlags, planContexts, type PlannedContext } from '../../client/direct/contexts.ts';
import type { DiagnoseFlags } from './command.ts';

const stageTimeoutMs = 5000;
/** This is well below the usual limit on open files. */
const maxAtOnce = 100;

const kubeconfigSubject = { id: 'kubeconfig', hop: 'you' } as const;
const loginSubject = { id: 'login', hop: 'you' } as const;
const readSubject = { id: 'api-read', hop: 'api-server' } as const;

/** No hub monitors a context, so its state is `Ready` only if no check fails. */
export async function diagnoseContexts(flags: DiagnoseFlags, selection: Selection): Promise<FleetDiagnosis> {
  checkFlags(flags);
  const timeoutMs =
    flags.requestTimeout === undefined ? stageTimeoutMs : readConnectionFlags(flags).timeoutMs;
  const kubeconfig = await loadKubeconfig(flags.kubeconfig);
  using scope = new Scope();
  const options = { clock: systemClock, timeoutMs, signal: scope.signal };

  async function diagnose({ name, connect }: PlannedContext): Promise<ClusterDiagnosis> {
    let connection: Connection;
    try {
      connection = connect();
    } catch (error) {
      const check = failed(kubeconfigSubject, 'BadConfig', FedError.from(error).message);
      return { name, state: 'Unknown', checks: [check] };
    }
    await using api = new ApiClient(connection, timeoutMs);
    const found = await checkContext(api, options);
    const checks = [passed(kubeconfigSubject, `its server is ${connection.server.host}`), ...found];
    return { name, state: checks.some(isFailure) ? 'Unknown' : 'Ready', checks };
  }
  const clusters = await pLimit(maxAtOnce).map(planContexts(kubeconfig, selection, flags), diagnose);
  return { clusters, hidden: 0 };
}

async function checkContext(api: ApiClient, options: CheckOptions): Promise<Check[]> {
  const checks = await checkRoute(api.connection, options);
  if (checks.some(isFailure)) return checks;
  try {
    // This has no deadline, as a login program may wait for a person.
    const { cert } = await api.connection.credentials();
    if (cert) checks.push(evaluateExpiry('you', expiryOf(cert) - Date.now(), 'your client certificate'));
  } catch (error) {
    return [...checks, failedWith(loginSubject, error)];
  }
  const handshake = await checkHandshake(api, options);
  checks.push(...handshake);
  if (handshake.some(isFailure)) return checks;

  const login = await runCheck(loginSubject, 'a login', options, async (signal) => {
    // Whoever is logged in may read this, and nobody else.
    const { kind } = await api.json<{ kind?: string }>({ path: '/api', signal });
    if (kind !== 'APIVersions')
      throw new FedError('UnexpectedAnswer', 'what answers is not a Kubernetes API server');
    return 'the API server accepts your login';
  });
  if (login.reason === 'Unauthorized' || login.reason === 'Forbidden')
    return [...checks, failed(loginSubject, 'Unauthorized', `the login is refused: ${login.message}`)];
  if (login.reason)
    return [...checks, { ...failed(readSubject, login.reason, login.message), durationMs: login.durationMs }];

  const reads = await Promise.all([
    runCheck(readSubject, 'a read', options, async (signal) => {
      await api.resource(builtIn.namespaces).get('kube-system', { signal });
      return 'it answers a read from its storage';
    }),
    checkWatch(api, options),
  ]);
  // A user's lack of rights is not a fault in the route.
  const allowed = reads.map((check) =>
    check.reason === 'Forbidden' ? skipped(check, 'you may not read the namespace kube-system') : check,
  );
  return [...checks, login, ...allowed];
}

/** Any HTTP answer proves the handshake, and tells the server's time. */
async function checkHandshake(api: ApiClient, options: CheckOptions): Promise<Check[]> {
  const { host } = api.connection.server;
  const subject = { id: 'dial-tls', hop: 'network' } as const;
  let skewMs = NaN;
  const awaited = `the TLS handshake or the first request at ${host}`;
  const tls = await runCheck(subject, awaited, options, async (signal) => {
    try {
      const { headers, body } = await api.request({ path: '/version', signal });
      skewMs = Date.now() - Date.parse(headers.date ?? '');
      await text(body);
    } catch (error) {
      if (hasCode(error, 'ProxyRefused')) return failedWith({ ...subject, hop: 'proxy' }, error);
      throw error;
    }
    const isVerified = api.connection.server.protocol === 'https:' && !api.connection.insecureSkipTlsVerify;
    return isVerified
      ? `the certificate of ${host} is trusted`
      : skipped(subject, `${host} answers, but the kubeconfig has it go unverified`);
  });
  return Number.isNaN(skewMs) ? [tls] : [tls, evaluateClock('you', skewMs, 'your', "the API server's")];
}

function expiryOf(pem: string): number {
  try {
    return Date.parse(new X509Certificate(pem).validTo);
  } catch (cause) {
    throw new FedError('LoginFailed', 'the client certificate is damaged', { cause });
  }
}

/** Checks the route to an API server, up to TLS. With a proxy, the DNS and TCP checks are of the proxy. */
async function checkRoute({ server, proxyUrl }: Connection, options: CheckOptions): Promise<Check[]> {
  const first = proxyUrl ?? server;
  const host = bareHost(first);
  const hop = proxyUrl ? 'proxy' : 'network';
  const checks: Check[] = [];
  const skip = (id: CheckId, why: string): void => void checks.push(skipped({ id, hop }, why));

  async function run(
    id: CheckId,
    awaited: string,
    work: (signal: AbortSignal) => Promise<string>,
  ): Promise<void> {
    if (checks.some(isFailure)) return skip(id, 'an earlier stage failed');
    const explained = (signal: AbortSignal): Promise<string> =>
      work(signal).catch((error: unknown) => Promise.reject(networkError(error, first.host)));
    checks.push(await runCheck({ id, hop }, awaited, options, explained));
  }

  const resolveHost = async (): Promise<string> => `${host} resolves to ${(await lookup(host)).address}`;
  if (isIP(host)) skip('dial-dns', 'the URL holds an address');
  else await run('dial-dns', `the name lookup of ${host}`, resolveHost);
  await run('dial-tcp', `the TCP connection to ${first.host}`, async (signal) => {
    const socket = await connectFirst(host, signal, (address) =>
      connect({ host: address, port: portOf(first) }),
    );
    socket.destroy();
    return `${first.host} accepts a connection`;
  });
  if (!proxyUrl) skip('dial-proxy', 'no proxy is set');
  else if (proxyUrl.protocol === 'socks5:') skip('dial-proxy', 'SOCKS is tested with the TLS handshake');
  else
    await run('dial-proxy', `the CONNECT request to proxy ${proxyUrl.host}`, (signal) =>
      tryConnect(proxyUrl, server, signal),
    );
  return checks;
}

async function tryConnect(proxyUrl: URL, server: URL, signal: AbortSignal): Promise<string> {
  const target = `${server.hostname}:${portOf(server)}`;
  const login = basic(unescape(proxyUrl.username), unescape(proxyUrl.password));
  const headers = { host: target, ...(proxyUrl.username && { 'proxy-authorization': login }) };
  const request = proxyUrl.protocol === 'https:' ? httpsRequest : httpRequest;
  const { statusCode } = await new Promise<IncomingMessage>((resolve, reject) => {
    request(proxyUrl.origin, {
      ...proxyOptions(proxyUrl),
      method: 'CONNECT',
      path: target,
      headers,
      signal,
      agent: false,
    })
      .once('connect', (response, socket: Socket) => {
        socket.destroy();
        resolve(response);
      })
      .on('error', reject)
      .end();
  });
  if (statusCode === 200) return `the proxy ${proxyUrl.host} connects to ${target}`;
  throw new FedError(
    'ProxyRefused',
    `the proxy ${proxyUrl.host} answered HTTP ${statusCode} to CONNECT ${target}`,
  );
}
