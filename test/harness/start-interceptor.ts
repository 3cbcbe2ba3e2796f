import { once } from 'node:events';
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { Agent, createServer, request as httpsRequest } from 'node:https';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import type { Sandbox } from './sandbox.ts';
import type { Cluster } from './start-cluster.ts';

export interface Exchange {
  url: URL;
  request: IncomingMessage;
  response: ServerResponse;
  /** Lets the real API server answer. */
  forward: () => Promise<void>;
  /** Sends this share of the real answer's body, then closes the connection. */
  forwardAndCut: (share?: number) => Promise<void>;
  /** Answers with a Kubernetes Status. */
  fail: (code: number, reason: string, headers?: OutgoingHttpHeaders) => void;
}

export interface Interceptor {
  port: number;
  /** Decides each request; one that it leaves unanswered hangs. While unset, everything is forwarded. */
  handler?: (exchange: Exchange) => unknown;
  /** Every request so far. */
  requests: URL[];
  /** The requests that are neither answered in full nor given up by the client. */
  open: Set<URL>;
}

/** An HTTPS reverse proxy in front of a cluster, for the faults that a real API server cannot be made to show. */
export async function startInterceptor(sandbox: Sandbox, cluster: Cluster): Promise<Interceptor> {
  const { cert, key } = await cluster.authority.issue('interceptor');
  const agent = new Agent({ ca: cluster.authority.cert, keepAlive: true });
  const server = createServer({ cert, key, keepAliveTimeout: 0 }, (request, response) => {
    const url = new URL(cluster.url + request.url);
    interceptor.requests.push(url);
    interceptor.open.add(url);
    response.on('close', () => interceptor.open.delete(url));
    const exchange = exchangeOf(url, request, response, agent);
    // Not caught: a handler that throws is a fault in the test, and fails it.
    if (interceptor.handler) interceptor.handler(exchange);
    else void exchange.forward();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  sandbox.defer(() => {
    server.close().closeAllConnections();
    agent.destroy();
  });
  const { port } = server.address() as AddressInfo;
  const interceptor: Interceptor = { port, requests: [], open: new Set() };
  return interceptor;
}

function exchangeOf(url: URL, request: IncomingMessage, response: ServerResponse, agent: Agent): Exchange {
  async function relay(sendBody: (answer: IncomingMessage) => Promise<void>): Promise<void> {
    if (response.destroyed) return;
    const upstream = httpsRequest(url, { agent, method: request.method, headers: request.headers });
    // As with any proxy, a failure on one side closes the other.
    upstream.on('error', () => response.destroy());
    response.on('close', () => upstream.destroy());
    try {
      const [answer] = await once(request.pipe(upstream), 'response');
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      await sendBody(answer);
    } catch {
      response.destroy();
    }
  }
  return {
    url,
    request,
    response,
    forward: () => relay((answer) => pipeline(answer, response)),
    forwardAndCut: (share = 0.5) =>
      relay(async (answer) => {
        const body = await buffer(answer);
        response.write(body.subarray(0, Math.floor(body.length * share)), () => response.destroy());
      }),
    fail(code, reason, headers) {
      const status = { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, reason, message: reason };
      response
        .writeHead(code, { 'content-type': 'application/json', ...headers })
        .end(JSON.stringify(status));
    },
  };
}
