// Preloaded into an agent: the name hub.test resolves to what the file in HUB_ADDRESS_FILE holds at that moment.
import dns from 'node:dns';
import { readFileSync } from 'node:fs';

const { lookup } = dns;
dns.lookup = (name, ...rest) =>
  lookup(name === 'hub.test' ? readFileSync(process.env.HUB_ADDRESS_FILE, 'utf8') : name, ...rest);
