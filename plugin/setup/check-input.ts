import { clusterNamePattern } from '../../shared/api/names.ts';
import { FedError } from '../../shared/fed-error.ts';

const dnsLabel = '[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?';
export const dnsNamePattern = new RegExp(`^(?=.{1,253}$)${dnsLabel}(\\.${dnsLabel})*$`);

export function refuse(message: string): never {
  throw new FedError('Usage', message);
}

/** Clusters and namespaces are both named with a DNS label. */
export function checkName(name: string, what: 'cluster' | 'namespace'): string {
  if (clusterNamePattern.test(name)) return name;
  refuse(
    `"${name}" is not a ${what} name; use up to 63 lower-case letters, digits and inner dashes, like eu-1`,
  );
}

export function checkImage(image: string): string {
  if (/^[a-zA-Z0-9[][\w.:/@[\]-]*$/.test(image) && !image.includes('://')) return image;
  refuse(`--image: "${image}" is not an image; write it like registry.example.com/kubectl-fed:0.1.0`);
}

/** Returns it without a trailing slash. No message repeats the text, which may hold a password. */
export function checkHubUrl(text: string, flag: string): string {
  const url = URL.parse(text);
  if (url?.protocol !== 'https:') refuse(`${flag} must be an https URL, like https://hub.example.com:8443`);
  if (url.username || url.password || url.search || url.hash) {
    refuse(`${flag} takes no user, password, query or fragment; write it like https://hub.example.com:8443`);
  }
  return url.origin + url.pathname.replace(/\/+$/, '');
}

export function sortedSet(items: string[]): string[] {
  return [...new Set(items)].sort();
}
