import { createPrivateKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { agent } from '../../../shared/api/names.ts';
import { type AgentSettings, intervalMsOf } from '../../../shared/api/settings.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { ensureSecret, readSecret } from '../../../shared/kube/secrets.ts';

export interface Route {
  hubUrl: URL;
  tunnelUrl: URL;
  ca: string;
  /** It holds the user and password, so it must never be printed whole. */
  proxyUrl?: URL;
}

export interface Settings {
  name: string;
  intervalMs: number;
  route: Route;
}

/** FED_HUB_URL and FED_TUNNEL_URL give one agent a route of its own. */
export async function readSettings(api: ApiClient): Promise<Settings> {
  const data = await readStored(api);
  const hubUrl = process.env.FED_HUB_URL || data.hubUrl;
  if (!data.name || !hubUrl || !data['ca.crt']) {
    throw new FedError(
      'BadConfig',
      `ConfigMap ${agent.namespace}/${agent.settings} is absent or lacks name, hubUrl or ca.crt; apply what "kubectl fed join" prints`,
    );
  }
  const route: Route = {
    hubUrl: httpsUrl(hubUrl),
    tunnelUrl: httpsUrl(process.env.FED_TUNNEL_URL || data.tunnelUrl || hubUrl),
    ca: data['ca.crt'],
  };
  if (data.httpsProxy) {
    const login = await readSecret(api, agent.namespace, agent.proxySecret);
    route.proxyUrl = new URL(data.httpsProxy);
    route.proxyUrl.username = encodeURIComponent(login?.username ?? '');
    route.proxyUrl.password = encodeURIComponent(login?.password ?? '');
  }
  return { name: data.name, intervalMs: intervalMsOf(data.interval), route };
}

async function readStored(api: ApiClient): Promise<Partial<AgentSettings>> {
  return (await api.resource(builtIn.configMaps, agent.namespace).find(agent.settings))?.data ?? {};
}

function httpsUrl(text: string): URL {
  if (URL.canParse(text) && text.startsWith('https://')) return new URL(text);
  throw new FedError('BadConfig', `the hub's URL must be https://HOST[:PORT], not "${text}"`);
}

export async function readJoinToken(api: ApiClient): Promise<string | undefined> {
  const { joinSecret = agent.joinSecret } = await readStored(api);
  return (await readSecret(api, agent.namespace, joinSecret))?.token?.trim();
}

/** The key is stored before it is ever used, so all the cluster's pods agree on it. */
export async function ensureKey(api: ApiClient): Promise<KeyObject> {
  const data = await ensureSecret(api, agent.namespace, agent.keySecret, () => ({
    'key.pem': generateKeyPem(),
  }));
  return parseKey(data['key.pem'] ?? '');
}

export function generateKey(): KeyObject {
  return generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey;
}

export function generateKeyPem(): string {
  return generateKey().export({ type: 'pkcs8', format: 'pem' }).toString();
}

export function parseKey(pem: string): KeyObject {
  try {
    return createPrivateKey(pem);
  } catch (cause) {
    const message = `Secret ${agent.namespace}/${agent.keySecret} holds no key; delete it, and apply what "kubectl fed token" prints`;
    throw new FedError('BadConfig', message, { cause });
  }
}
