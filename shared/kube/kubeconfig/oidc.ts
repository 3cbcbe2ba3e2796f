import { readFileSync, writeFileSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { OpenIDConnectAuth } from '@kubernetes/client-node/dist/oidc_auth.js';
import { isScalar, visit } from 'yaml';
import { FedError } from '../../base/errors.ts';
import { ApiClient } from '../client.ts';
import type { ApiRequest } from '../transport.ts';
import { basic, fileProblem, pemSource } from './credentials.ts';
import { parseYaml } from './load.ts';
import { chooseProxy } from './proxy.ts';
import type { Section } from './section.ts';

interface Tokens {
  id_token: string;
  refresh_token: string;
}

const sessions = new Map<string, () => Promise<string>>();

/** The ID token of `auth-provider: oidc`, refreshed once it has expired. Contexts of one login share a refresh. */
export function oidcToken(config: Section, env: NodeJS.ProcessEnv): Promise<string> {
  const key = JSON.stringify([config.file, config.keys.map((field) => config.text(field))]);
  const session = sessions.get(key) ?? openSession(config, env);
  sessions.set(key, session);
  return session();
}

function openSession(config: Section, env: NodeJS.ProcessEnv): () => Promise<string> {
  const state = Object.fromEntries(config.keys.map((field) => [field, config.text(field)]));
  // client-node refreshes only an existing token, and treats one that is not a JWT as expired.
  state['id-token'] ??= 'none';
  const user = { name: 'oidc', authProvider: { name: 'oidc', config: state } };
  // client-node's own refresh ignores the client's secret and the issuer's CA, and does not save the new tokens.
  const client = {
    async refresh(refreshToken: string): Promise<Tokens> {
      const tokens = await refresh(config, refreshToken, env);
      save(config.file, state, { 'id-token': tokens.id_token, 'refresh-token': tokens.refresh_token });
      return tokens;
    },
  };

  async function current(): Promise<string> {
    const headers: Record<string, string> = {};
    try {
      await new OpenIDConnectAuth().applyAuthentication(user, { headers }, client);
    } catch (error) {
      // Other errors may quote the token.
      const why = error instanceof FedError ? error.message : 'its id-token is damaged';
      throw new FedError(
        'LoginFailed',
        `cannot renew the OIDC login in ${config.file}: ${why}; log in again`,
      );
    }
    if (headers.Authorization && state['id-token']) return state['id-token'];
    throw new FedError('LoginFailed', `the OIDC login in ${config.file} has expired; log in again`);
  }

  let pending: Promise<string> | undefined;
  return () => (pending ??= current().finally(() => (pending = undefined)));
}

async function refresh(config: Section, refreshToken: string, env: NodeJS.ProcessEnv): Promise<Tokens> {
  const ca = await pemSource(config, 'idp-certificate-authority')?.();

  async function ask<T>(address: string | undefined, request: Omit<ApiRequest, 'path'>): Promise<T | null> {
    const url = URL.parse(address ?? '');
    if (url?.protocol !== 'https:') throw new FedError('LoginFailed', 'the issuer has no https:// address');
    const server = new URL(url.origin);
    await using api = new ApiClient({
      server,
      proxyUrl: chooseProxy(server, env),
      credentials: async () => ({ ca, headers: {} }),
    });
    try {
      return await api.json<T | null>({ ...request, path: url.pathname + url.search });
    } catch (error) {
      // An issuer's refusal may repeat the refresh token.
      throw new FedError('LoginFailed', `the request to ${url.host} failed (${FedError.from(error).code})`);
    }
  }

  const issuer = config.text('idp-issuer-url')?.replace(/\/$/, '');
  const discovery = await ask<{ token_endpoint?: string; token_endpoint_auth_methods_supported?: string[] }>(
    `${issuer}/.well-known/openid-configuration`,
    {},
  );
  const [id = '', secret] = [config.text('client-id'), config.text('client-secret')];
  const body = new URLSearchParams({
    grant_type: 'refresh_token',
    refresh_token: refreshToken,
    client_id: id,
  });
  const headers: Record<string, string> = {};
  if (secret && discovery?.token_endpoint_auth_methods_supported?.includes('client_secret_post')) {
    body.set('client_secret', secret);
  } else if (secret) {
    headers.authorization = basic(encodeURIComponent(id), encodeURIComponent(secret));
  }
  const tokens = await ask<Partial<Tokens>>(discovery?.token_endpoint, { method: 'POST', headers, body });
  if (!tokens?.id_token) throw new FedError('LoginFailed', 'the issuer gave no id_token');
  return { id_token: tokens.id_token, refresh_token: tokens.refresh_token || refreshToken };
}

/**
 * An issuer may accept a refresh token only once, so kubectl needs the new one too. The file is otherwise unchanged.
 */
function save(file: string, old: Record<string, string | undefined>, fresh: Record<string, string>): void {
  try {
    // This is synchronous, so that two logins in one file cannot undo each other.
    let text = legacyHookDecode(readFileSync(file));
    const edits: [start: number, end: number, token: string][] = [];
    visit(parseYaml(text), {
      Pair(_, { key, value }) {
        if (!isScalar<string>(key) || !Object.hasOwn(fresh, key.value) || !isScalar(value) || !value.range)
          return;
        if (value.value !== old[key.value]) return;
        const blockEnd = /\s*$/.exec(text.slice(value.range[0], value.range[1]))?.[0].length ?? 0;
        edits.unshift([value.range[0], value.range[1] - blockEnd, JSON.stringify(fresh[key.value])]);
      },
    });
    for (const [start, end, token] of edits) text = text.slice(0, start) + token + text.slice(end);
    if (edits.length > 0) writeFileSync(file, text);
  } catch (cause) {
    throw new FedError('LoginFailed', `the new tokens cannot be saved (${fileProblem(cause)})`, { cause });
  }
}
