import { BlockList, isIP } from 'node:net';
import { FedError } from '../../base/errors.ts';
import { bareHost, portOf } from '../connection.ts';

/** The proxy that the environment sets for `server`, by Go's rules, which kubectl's users rely on. */
export function chooseProxy(server: URL, env: NodeJS.ProcessEnv): URL | undefined {
  const variable = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const proxy = env[variable] || env[variable.toLowerCase()];
  if (!proxy) return undefined;
  const host = bareHost(server);
  const port = String(portOf(server));
  const exceptions = ['127.0.0.0/8', '::1', ...(env.NO_PROXY || env.no_proxy || '').split(',')];
  if (host === 'localhost' || exceptions.some((rule) => covers(rule.trim().toLowerCase(), host, port))) {
    return undefined;
  }
  const text = proxy.includes('://') ? proxy : `http://${proxy}`;
  return parseProxyUrl(text, variable, (problem) => new FedError('BadConfig', problem));
}

/** `name` is the setting that holds the URL. The error never shows the URL, which may hold a password. */
export function parseProxyUrl(text: string, name: string, fail: (problem: string) => FedError): URL {
  // With either scheme, the proxy resolves host names.
  const url = URL.parse(text.replace(/^socks5h:/, 'socks5:'));
  if (url?.host && /^(https?|socks5):$/.test(url.protocol)) return url;
  throw fail(`${name} is not an http://, https:// or socks5:// URL; correct it, and %-escape its password`);
}

function covers(rule: string, host: string, port: string): boolean {
  if (rule === '*') return true;
  const [, network = '', bits] = /^(.+)\/(\d+)$/.exec(rule) ?? [];
  if (bits) return inNetwork(host, network, Number(bits));
  const [, withoutPort = rule, rulePort = port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(rule) ?? [];
  const name = withoutPort.replaceAll(/[[\]]/g, '');
  if (name === '' || rulePort !== port) return false;
  if (isIP(name) || isIP(host)) return inNetwork(host, name);
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function inNetwork(host: string, network: string, bits?: number): boolean {
  const width = isIP(network) === 6 ? 128 : 32;
  if (!isIP(host) || !isIP(network) || (bits ?? 0) > width) return false;
  const list = new BlockList();
  list.addSubnet(network, bits ?? width, width === 128 ? 'ipv6' : 'ipv4');
  return list.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4');
}
