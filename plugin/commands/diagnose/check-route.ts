import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { connect, isIP, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import type { Check, Subject } from '../../../shared/api/checks.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type CheckOptions, runCheck, skipped } from '../../../shared/diagnose/check.ts';
import { isFailure } from '../../../shared/diagnose/diagnosis.ts';
import { bareHost, type Connection } from '../../../shared/kube/connection.ts';
import { networkError } from '../../../shared/kube/errors.ts';
import { basic } from '../../../shared/kube/kubeconfig/credentials.ts';

const defaultPorts: Record<string, string> = { 'http:': '80', 'https:': '443', 'socks5:': '1080' };

function portOf(url: URL): number {
  return Number(url.port || defaultPorts[url.protocol]);
}

/** The way to a context's API server, up to TLS. With a proxy, the name and the port that are tried are the proxy's. */
export async function checkRoute({ server, proxyUrl }: Connection, patience: CheckOptions): Promise<Check[]> {
  const first = proxyUrl ?? server;
  const host = bareHost(first);
  const hop = proxyUrl ? 'proxy' : 'network';
  const checks: Check[] = [];

  async function step(
    subject: Subject,
    awaited: string,
    work: (signal: AbortSignal) => Promise<string>,
  ): Promise<void> {
    const explained = (signal: AbortSignal): Promise<string> =>
      work(signal).catch((error: unknown) => Promise.reject(networkError(error, first.host)));
    checks.push(
      checks.some(isFailure)
        ? skipped(subject, 'an earlier stage failed')
        : await runCheck(subject, awaited, patience, explained),
    );
  }

  if (isIP(host)) checks.push(skipped({ id: 'dial-dns', hop }, 'the URL holds an address'));
  else
    await step(
      { id: 'dial-dns', hop },
      `the name lookup of ${host}`,
      async () => `${host} resolves to ${(await lookup(host)).address}`,
    );
  await step({ id: 'dial-tcp', hop }, `the TCP connection to ${first.host}`, async (signal) => {
    const socket = connect({ host, port: portOf(first), signal });
    await once(socket, 'connect');
    socket.destroy();
    return `${first.host} accepts a connection`;
  });
  if (!proxyUrl) checks.push(skipped({ id: 'dial-proxy', hop }, 'no proxy is set'));
  else if (proxyUrl.protocol === 'socks5:')
    checks.push(skipped({ id: 'dial-proxy', hop }, 'SOCKS is tested with the TLS handshake'));
  else
    await step({ id: 'dial-proxy', hop }, `the CONNECT request to proxy ${proxyUrl.host}`, (signal) =>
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
    request(proxyUrl.origin, { method: 'CONNECT', path: target, headers, signal, agent: false })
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
