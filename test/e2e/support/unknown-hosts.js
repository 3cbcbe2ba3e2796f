// For `node --import`: names under .invalid fail as they would, but with no query to the machine's resolver.
import dns from 'node:dns';
import { syncBuiltinESMExports } from 'node:module';

const notFound = (host) => Object.assign(new Error(`getaddrinfo ENOTFOUND ${host}`), { code: 'ENOTFOUND' });
const { lookup } = dns;
const { lookup: lookUpAsync } = dns.promises;
dns.lookup = (host, ...rest) =>
  host.endsWith('.invalid') ? process.nextTick(rest.at(-1), notFound(host)) : lookup(host, ...rest);
dns.promises.lookup = (host, ...rest) =>
  host.endsWith('.invalid') ? Promise.reject(notFound(host)) : lookUpAsync(host, ...rest);
syncBuiltinESMExports();
