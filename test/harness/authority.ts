import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import type { Sandbox } from './sandbox.ts';

export interface Identity {
  cert: string;
  key: string;
  certFile: string;
  keyFile: string;
}

export interface Authority {
  cert: string;
  certFile: string;
  /** A certificate that serves on loopback (or `hosts`), and logs in as `commonName`. */
  issue(commonName: string, options?: { hosts?: string[]; groups?: string[] }): Promise<Identity>;
  /** A CA that this one signs. Its `cert` and its certificates come without this one's. */
  intermediate(name: string): Promise<Authority>;
}

const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const dayMs = 24 * 60 * 60 * 1000;

const generateKeys = () => webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);

/** Valid since yesterday, for processes whose clock a test has set back. */
const validity = () => ({
  notBefore: new Date(Date.now() - dayMs),
  notAfter: new Date(Date.now() + 365 * dayMs),
});

/** A certificate authority whose files are in the sandbox. */
export async function createAuthority(
  sandbox: Pick<Sandbox, 'write'>,
  name: string,
  parent?: { subject: x509.Name; key: webcrypto.CryptoKey },
): Promise<Authority> {
  const keys = await generateKeys();
  const subject = new x509.Name([{ CN: [`${name}-ca`] }]);
  const ca = await x509.X509CertificateGenerator.create({
    ...validity(),
    subject,
    issuer: parent?.subject ?? subject,
    publicKey: keys.publicKey,
    signingKey: parent?.key ?? keys.privateKey,
    signingAlgorithm: algorithm,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  });
  let issued = 0;
  return {
    cert: ca.toString('pem'),
    certFile: sandbox.write(`pki/${name}/ca.crt`, ca.toString('pem')),
    intermediate: (child) => createAuthority(sandbox, child, { subject, key: keys.privateKey }),
    async issue(commonName, { hosts = ['localhost', '127.0.0.1', '::1'], groups = [] } = {}) {
      const { publicKey, privateKey } = await generateKeys();
      const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
      const certificate = await x509.X509CertificateGenerator.create({
        ...validity(),
        subject: [...groups.map((group) => ({ O: [group] })), { CN: [commonName] }],
        issuer: ca.subjectName,
        publicKey,
        signingKey: keys.privateKey,
        signingAlgorithm: algorithm,
        extensions: [
          new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
          new x509.ExtendedKeyUsageExtension([serverAuth, clientAuth]),
          new x509.SubjectAlternativeNameExtension(
            hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value })),
          ),
        ],
      });
      const cert = certificate.toString('pem');
      const key = KeyObject.from(privateKey).export({ type: 'sec1', format: 'pem' }).toString();
      const file = `pki/${name}/${++issued}`;
      return {
        cert,
        key,
        certFile: sandbox.write(`${file}.crt`, cert),
        keyFile: sandbox.write(`${file}.key`, key),
      };
    },
  };
}
