import { hub } from '../../../shared/api/names.ts';
import {
  type HubSettings,
  parseCacheSize,
  parseMaxSession,
  parseRemember,
} from '../../../shared/api/settings.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { dnsNamePattern, refuse } from '../../cli/input.ts';
import type { ControlPlane } from '../../client/hub/control-plane.ts';
import {
  checkNetworkFlags,
  mergeNetworkSettings,
  type NetworkFlags,
  type NetworkSettings,
  servicePortOf,
} from './hub-network.ts';
import { checkStoreFlags, mergeStoreSettings } from './hub-store.ts';

/** The hub's ConfigMap also holds how it was installed, for a repeated `init`. */
export interface InitSettings extends HubSettings, NetworkSettings {
  externalHub?: string;
  expose?: string;
}

type InitFlags = Omit<InitSettings, keyof NetworkSettings> & NetworkFlags;

export async function findHubSettings({ client }: ControlPlane): Promise<InitSettings | undefined> {
  const configMap = await client.resource(builtIn.configMaps, hub.namespace).find(hub.name);
  return configMap && (configMap.data ?? {});
}

export async function requireHubSettings(controlPlane: ControlPlane): Promise<InitSettings> {
  const settings = await findHubSettings(controlPlane);
  if (settings) return settings;
  throw new FedError(
    'HubNotInstalled',
    `no hub is installed in context "${controlPlane.context}"; choose the control plane with --context, or run: kubectl fed init --image IMAGE`,
  );
}

/** Checks `init`'s flags on their own. An omitted one stays undefined, and an empty one clears its setting. */
export function checkInitFlags(flags: InitFlags): InitFlags {
  const { image, externalHub, hubUrl, expose, remember, cacheSize, maxSession } = flags;
  if (remember) parseRemember(remember);
  if (cacheSize) parseCacheSize(cacheSize);
  if (maxSession) parseMaxSession(maxSession);
  if (image && externalHub) refuse('give --image or --external-hub, not both');
  if (externalHub) splitAddress(externalHub);
  return {
    image: image && checkImage(image),
    externalHub,
    hubUrl: hubUrl && checkHubUrl(hubUrl, '--hub-url'),
    expose: expose === 'none' ? '' : expose,
    remember,
    cacheSize,
    maxSession,
    ...checkStoreFlags(flags),
    ...checkNetworkFlags(flags),
  };
}

/** A new image moves an external hub into the cluster. A hub that moves out keeps its image setting for the agents. */
export function mergeInitSettings(stored: InitSettings, given: InitFlags): InitSettings {
  const image = given.image ?? stored.image;
  const externalHub = given.externalHub ?? (given.image ? undefined : stored.externalHub);
  if (!image && !externalHub)
    refuse('init needs --image IMAGE, or --external-hub HOST:PORT for a hub run elsewhere');
  if (externalHub && given.expose) {
    refuse('--expose is for a hub in the cluster; give an external hub its address with --hub-url');
  }
  const { apiPort, hostNetwork, servicePort, serviceAnnotation } = given;
  if (externalHub && (apiPort || hostNetwork || servicePort || serviceAnnotation?.some(Boolean)))
    refuse(
      '--api-port, --host-network and the --service flags are for a hub in the cluster; leave them out, or give --image',
    );
  const network = mergeNetworkSettings(stored, given);
  const expose = externalHub ? undefined : (given.expose ?? stored.expose);
  return {
    image,
    externalHub,
    expose,
    hubUrl: given.hubUrl ?? (expose ? followPort(stored, servicePortOf(network)) : stored.hubUrl),
    remember: given.remember ?? stored.remember,
    cacheSize: given.cacheSize ?? stored.cacheSize,
    maxSession: given.maxSession ?? stored.maxSession,
    ...mergeStoreSettings(stored, given),
    ...network,
  };
}

/** A hub URL that names the load balancer's port moves with that port. */
function followPort(stored: InitSettings, port: number): string | undefined {
  const url = URL.parse(stored.hubUrl ?? '');
  if (!url || Number(url.port || 443) !== servicePortOf(stored)) return stored.hubUrl;
  url.port = `${port}`;
  return checkHubUrl(url.href, '--hub-url');
}

/** The host must suit an ExternalName Service, which rules out an IPv6 address. */
export function splitAddress(address: string): { host: string; port: number } {
  const [, host = '', digits] = /^(.*):(\d+)$/.exec(address.toLowerCase()) ?? [];
  const port = Number(digits);
  if (dnsNamePattern.test(host) && port >= 1 && port <= 65_535) return { host, port };
  refuse('--external-hub takes a DNS name or IPv4 address and a port, like hub.example.com:10250');
}

export function checkImage(image: string): string {
  if (/^[a-zA-Z0-9[][\w.:/@[\]-]*$/.test(image) && !image.includes('://')) return image;
  refuse(`--image: "${image}" is not an image; write it like registry.example.com/kubectl-fed:0.1.0`);
}

/** Returns the URL without a trailing slash. No message repeats the text, which may hold a password. */
export function checkHubUrl(text: string, flag: string): string {
  const url = URL.parse(text);
  if (url?.protocol !== 'https:') refuse(`${flag} must be an https URL, like https://hub.example.com:8443`);
  if (url.username || url.password || url.search || url.hash) {
    refuse(`${flag} takes no user, password, query or fragment; write it like https://hub.example.com:8443`);
  }
  return url.origin + url.pathname.replace(/\/+$/, '');
}
