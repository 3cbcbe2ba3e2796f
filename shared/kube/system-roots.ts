/** The CAs that kubectl trusts where a kubeconfig names none. Node.js would trust only the list that is built into it. */
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import tls from 'node:tls';
import { certificatesIn } from '../base/pem.ts';

/** Where Linux distributions keep their CAs. Of the bundles, only the first that exists counts. */
const linuxStore = {
  bundles: [
    '/etc/ssl/certs/ca-certificates.crt',
    '/etc/pki/tls/certs/ca-bundle.crt',
    '/etc/ssl/ca-bundle.pem',
    '/etc/pki/tls/cacert.pem',
    '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
    '/etc/ssl/cert.pem',
  ],
  folders: ['/etc/ssl/certs', '/etc/pki/tls/certs'],
};

/** Each certificate is an item of its own, since Node.js stops reading a bundle at the first that is damaged. */
export function readSystemRoots(env: NodeJS.ProcessEnv, store = linuxStore): string[] {
  const { SSL_CERT_FILE: file, SSL_CERT_DIR: folders, NODE_EXTRA_CA_CERTS: extra } = env;
  const bundle = (file ? [file] : store.bundles).find((path) => existsSync(path));
  const files = (folders ? folders.split(delimiter) : store.folders).flatMap(filesIn);
  const stored = [bundle, ...files].flatMap(readCertificates);
  // A slim image has no store at all, and macOS keeps its own in the keychains.
  const needsBuiltIn = process.platform !== 'linux' || (stored.length === 0 && !file && !folders);
  const builtIn = needsBuiltIn ? [...tls.rootCertificates, ...keychainRoots()] : [];
  return [...new Set([...stored, ...builtIn, ...readCertificates(extra)])];
}

/** Node.js can read the keychains, with their trust settings, from 22.15 on. */
function keychainRoots(): string[] {
  const { getCACertificates } = tls as { getCACertificates?: (type: 'system') => string[] };
  return getCACertificates?.('system') ?? [];
}

function filesIn(folder: string): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true })
      .filter((entry) => entry.isFile() || entry.isSymbolicLink())
      .map(({ name }) => join(folder, name));
  } catch {
    return [];
  }
}

/** As in kubectl, a file that cannot be read adds nothing. */
function readCertificates(file: string | undefined): string[] {
  try {
    // Those built into Node.js have no closing newline, and the same certificate must be the same text.
    return file ? certificatesIn(readFileSync(file, 'latin1')).map((pem) => pem.trimEnd()) : [];
  } catch {
    return [];
  }
}
