import { hash } from 'node:crypto';

/** Splits a bundle into its certificates, each with a closing newline. */
export function certificatesIn(bundle: string | undefined): string[] {
  const blocks = bundle?.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [];
  return blocks.map((block) => `${block}\n`);
}

/** The SHA-256 digest of a certificate in hex, which its line ends and line lengths do not change. */
export function fingerprintOf(certificate: string): string {
  return hash('sha256', Buffer.from(certificate.replaceAll(/-----[A-Z ]+-----/g, ''), 'base64'));
}
