/** The settings that fit the hub to a platform's network: its ports, its Service's annotations, and the host's network. */

import { tryParseJson } from '../../../shared/base/json.ts';
import { labelKeyPattern } from '../../../shared/kube/selectors.ts';
import { refuse } from '../../cli/input.ts';

/** As the hub's ConfigMap stores them. An empty one is unset. */
export interface NetworkSettings {
  apiPort?: string;
  /** `true`, if set. */
  hostNetwork?: string;
  servicePort?: string;
  /** A JSON object. */
  serviceAnnotations?: string;
}

export interface NetworkFlags {
  apiPort?: string;
  hostNetwork?: boolean;
  servicePort?: string;
  serviceAnnotation?: string[];
}

/** The hub's API listens here by default, and so does the kubelet. */
export const kubeletPort = 10_250;
/** The default on the host's network, which the hub shares with the kubelet. */
const hostApiPort = 8445;
/** The Deployment's ports for agents, peers and metrics. */
export const otherPorts = [8443, 8444, 9090];

export function checkNetworkFlags(flags: NetworkFlags): NetworkFlags {
  const { apiPort, hostNetwork, servicePort, serviceAnnotation } = flags;
  // The hub is not root, and so cannot take a lower port.
  if (apiPort) checkPort(apiPort, '--api-port', 1024);
  if (otherPorts.includes(Number(apiPort)))
    refuse(`--api-port: the hub already uses ${otherPorts.join(', ')}; choose another, like ${hostApiPort}`);
  if (servicePort) checkPort(servicePort, '--service-port', 1);
  changeAnnotations({}, serviceAnnotation);
  return { apiPort, hostNetwork, servicePort, serviceAnnotation };
}

export function mergeNetworkSettings(stored: NetworkSettings, given: NetworkFlags): NetworkSettings {
  const annotations = changeAnnotations(annotationsOf(stored), given.serviceAnnotation);
  const settings = {
    apiPort: given.apiPort ?? stored.apiPort,
    hostNetwork: (given.hostNetwork ?? stored.hostNetwork === 'true') ? 'true' : undefined,
    servicePort: given.servicePort ?? stored.servicePort,
    serviceAnnotations: Object.keys(annotations).length > 0 ? JSON.stringify(annotations) : undefined,
  };
  if (settings.hostNetwork && apiPortOf(settings) === kubeletPort)
    refuse(
      `the kubelet holds port ${kubeletPort} on the host's network; give another --api-port, like ${hostApiPort}`,
    );
  return settings;
}

export function apiPortOf({ apiPort, hostNetwork }: NetworkSettings): number {
  return Number(apiPort || (hostNetwork ? hostApiPort : kubeletPort));
}

export function servicePortOf({ servicePort }: NetworkSettings): number {
  return Number(servicePort || 443);
}

export function annotationsOf({ serviceAnnotations }: NetworkSettings): Record<string, string> {
  const parsed = tryParseJson(serviceAnnotations || '{}');
  if (parsed && typeof parsed === 'object' && !Array.isArray(parsed)) return parsed as Record<string, string>;
  refuse('serviceAnnotations in the ConfigMap fed-system/fed-hub is not a JSON object; correct or remove it');
}

/** `key=value` sets one, `key-` removes one, and an empty text removes all. The result is sorted, to print the same each time. */
function changeAnnotations(stored: Record<string, string>, changes: string[] = []): Record<string, string> {
  const annotations = new Map(Object.entries(stored));
  for (const text of changes) {
    const [, key = '', value] = /^([^=]+)(?:=(.*)|-)$/s.exec(text) ?? [];
    if (text === '') annotations.clear();
    else if (!labelKeyPattern.test(key))
      refuse(
        `--service-annotation: "${text}" is not an annotation; write key=value to set one, or key- to remove it`,
      );
    else if (value === undefined) annotations.delete(key);
    else annotations.set(key, value);
  }
  return Object.fromEntries([...annotations].sort(([a], [b]) => (a < b ? -1 : 1)));
}

function checkPort(text: string, flag: string, lowest: number): void {
  if (/^[1-9]\d*$/.test(text) && Number(text) >= lowest && Number(text) <= 65_535) return;
  refuse(`${flag}: "${text}" is not a port from ${lowest} to 65535`);
}
