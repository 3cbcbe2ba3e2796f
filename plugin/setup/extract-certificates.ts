import { X509Certificate } from 'node:crypto';
import { FedError } from '../../shared/fed-error.ts';

/** The certificates in PEM text, written anew, so that nothing else in it, such as a private key, is passed on. */
export function extractCertificates(text: string, source: string): string {
  const blocks = [...text.matchAll(/-----BEGIN CERTIFICATE-----([^-]*)/g)];
  if (blocks.length === 0) {
    throw new FedError(
      'BadConfig',
      `${source} holds no PEM certificate; convert a binary one with: openssl x509 -inform der -in FILE`,
    );
  }
  const certificates = blocks.map(([, base64 = ''], index) => {
    try {
      return new X509Certificate(Buffer.from(base64, 'base64')).toString();
    } catch (cause) {
      const message = `certificate ${index + 1} in ${source} is damaged or cut short; export it again`;
      throw new FedError('BadConfig', message, { cause });
    }
  });
  return [...new Set(certificates)].join('');
}
