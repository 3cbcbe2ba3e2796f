import { once } from 'node:events';
import type { IncomingMessage, RequestListener } from 'node:http';
import { createServer, type ServerOptions } from 'node:https';
import type { AddressInfo, Server, Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { afterAll } from 'vitest';
import { stringify } from 'yaml';
import { ApiClient } from '../../../shared/kube/client.ts';
import type { Connection } from '../../../shared/kube/connection.ts';
import type { ConnectionFlags } from '../../../shared/kube/kubeconfig/connection.ts';
import { resolveContext } from '../../../shared/kube/kubeconfig/context.ts';
import { loadKubeconfig } from '../../../shared/kube/kubeconfig/load.ts';
import { createAuthority } from '../../harness/authority.ts';
import { Sandbox } from '../../harness/sandbox.ts';

export interface Seen {
  url: string;
  name?: string;
  clientName?: string;
  headers: IncomingMessage['headersDistinct'];
}

export const base64 = (text: string) => Buffer.from(text).toString('base64');

/** Answers with what it was sent, and with 401 to the token "revoked". */
export const echo: RequestListener = ({ url, headersDistinct: headers, socket }, response) => {
  const tls = socket as Partial<TLSSocket> & { servername?: string };
  if (headers.authorization?.[0] === 'Bearer revoked') response.statusCode = 401;
  const clientName = tls.getPeerCertificate?.().subject?.CN;
  response.end(JSON.stringify({ url, name: tls.servername || undefined, clientName, headers }));
};

/** Loopback servers and kubeconfigs that lead to them, until the test file ends. */
export async function startKubeconfigLab() {
  const sandbox = new Sandbox();
  afterAll(() => sandbox.stop());
  const authority = await createAuthority(sandbox, 'lab');
  const serving = await authority.issue('server', { hosts: ['127.0.0.1', 'api.test', '192.0.2.1'] });

  async function listen(server: Server): Promise<string> {
    server.on('connection', (socket: Socket) => sandbox.defer(() => socket.destroy()));
    sandbox.defer(() => server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return `127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  async function serve(
    handler: (...args: Parameters<RequestListener>) => unknown,
    options: ServerOptions = {},
  ): Promise<string> {
    const tls = { ...serving, ca: authority.cert, requestCert: true, rejectUnauthorized: false, ...options };
    return `https://${await listen(createServer(tls, handler))}`;
  }

  const server = await serve(echo);

  const config = (user: object = { token: 'mine' }, cluster: object = {}) => ({
    'current-context': 'prod',
    clusters: [{ name: 'c', cluster: { server, 'certificate-authority': authority.certFile, ...cluster } }],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'prod', context: { cluster: 'c', user: 'u' } }],
  });

  let files = 0;
  const save = (content: object | string, name = `config-${++files}`) =>
    sandbox.write(name, typeof content === 'string' ? content : stringify(content));

  function open(connection: Connection, timeoutMs?: number): ApiClient {
    const client = new ApiClient(connection, timeoutMs);
    sandbox.defer(() => client.close());
    return client;
  }

  const connect = async (content: object | string, flags: ConnectionFlags = {}) =>
    resolveContext(await loadKubeconfig(save(content), sandbox.env), flags).connection;
  const ask = (connection: Connection) => open(connection).json<Seen>({ path: '/api' });
  const send = async (content: object | string, flags?: ConnectionFlags) =>
    ask(await connect(content, flags));

  return { sandbox, authority, server, listen, serve, config, save, open, connect, ask, send };
}
