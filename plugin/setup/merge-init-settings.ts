import { parseMaxSession } from '../../shared/api/max-session.ts';
import { parseCacheSize, parseRemember } from '../../shared/api/memory-settings.ts';
import { checkHubUrl, checkImage, dnsNamePattern, refuse } from './check-input.ts';
import type { InitSettings } from './hub-settings.ts';

/** Checks `init`'s flags on their own. An omitted one stays undefined, and an empty one clears its setting. */
export function checkInitFlags(flags: InitSettings): InitSettings {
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
  };
}

/** A new image moves an external hub into the cluster. The other way, the image stays for the agents. */
export function mergeInitSettings(stored: InitSettings, given: InitSettings): InitSettings {
  const image = given.image ?? stored.image;
  const externalHub = given.externalHub ?? (given.image ? undefined : stored.externalHub);
  if (!image && !externalHub)
    refuse('init needs --image IMAGE, or --external-hub HOST:PORT for a hub run elsewhere');
  if (externalHub && given.expose) {
    refuse('--expose is for a hub in the cluster; give an external hub its address with --hub-url');
  }
  const expose = externalHub ? undefined : (given.expose ?? stored.expose);
  return {
    image,
    externalHub,
    expose,
    hubUrl: given.hubUrl ?? stored.hubUrl,
    remember: given.remember ?? stored.remember,
    cacheSize: given.cacheSize ?? stored.cacheSize,
    maxSession: given.maxSession ?? stored.maxSession,
  };
}

/** The host must suit an ExternalName Service, which rules out an IPv6 address. */
export function splitAddress(address: string): { host: string; port: number } {
  const [, host = '', digits] = /^(.*):(\d+)$/.exec(address.toLowerCase()) ?? [];
  const port = Number(digits);
  if (dnsNamePattern.test(host) && port >= 1 && port <= 65_535) return { host, port };
  refuse('--external-hub takes a DNS name or IPv4 address and a port, like hub.example.com:10250');
}
