import { createInterface } from 'node:readline';
import { Pool } from 'undici';
import type { Sandbox } from './sandbox.ts';

export type Api = ReturnType<typeof createApi>;

export interface Credentials {
  ca: string;
  token?: string;
  cert?: string;
  key?: string;
}

/** A JSON client for set-up and checks, far quicker than a kubectl per request. It shares no code with the product. */
export function createApi(sandbox: Sandbox, origin: string, { token, ...tls }: Credentials) {
  const pool = new Pool(origin, { connect: tls });
  sandbox.defer(() => pool.destroy());
  const identity = { 'user-agent': 'local-fleet', ...(token && { authorization: `Bearer ${token}` }) };

  /** Returns any answer, with its body parsed if that is JSON. */
  async function request(method: string, path: string, body?: unknown, headers: Record<string, string> = {}) {
    const response = await pool.request({
      method,
      path,
      body: JSON.stringify(body),
      headers: {
        ...identity,
        'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
        ...headers,
      },
    });
    const text = await response.body.text();
    const isJson = String(response.headers['content-type']).startsWith('application/json');
    return { status: response.statusCode, headers: response.headers, body: isJson ? JSON.parse(text) : text };
  }

  /** Yields what exists as ADDED and then each change, until the server ends the watch. */
  async function* watch(path: string) {
    const { statusCode, body } = await pool.request({
      method: 'GET',
      path,
      query: { watch: true, timeoutSeconds: 30 * 24 * 60 * 60 },
      headers: identity,
      bodyTimeout: 0,
    });
    if (statusCode !== 200)
      throw new Error(`a watch of ${path} answered ${statusCode}: ${await body.text()}`);
    for await (const line of createInterface({ input: body })) {
      const event = JSON.parse(line);
      if (event.type === 'ERROR') throw new Error(`a watch of ${path} failed: ${event.object.message}`);
      yield event;
    }
  }

  const succeeding = (method: string) => async (path: string, body?: unknown) => {
    const answer = await request(method, path, body);
    if (answer.status < 300) return answer.body;
    throw new Error(`${method} ${path} answered ${answer.status}: ${answer.body.message ?? answer.body}`);
  };

  return {
    request,
    watch,
    // These return the body, and throw on a failure. `patch` takes a merge patch.
    get: succeeding('GET'),
    post: succeeding('POST'),
    put: succeeding('PUT'),
    patch: succeeding('PATCH'),
    delete: succeeding('DELETE'),
  };
}
