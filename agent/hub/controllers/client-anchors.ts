/** OpenSSL's trust settings in DER: a list of trusted uses that holds clientAuth (1.3.6.1.5.5.7.3.2). */
const trustedForClients = Buffer.from('300c300a06082b06010505070302', 'hex');

/**
 * Kubernetes trusts each certificate of a client CA file, while OpenSSL wants a chain up to a self-signed one. A
 * server's `setSecureContext` ignores `allowPartialTrustChain`, so each certificate is marked as trusted, as
 * `openssl x509 -addtrust clientAuth` does. Its issuer, and that issuer's other CAs, stay untrusted.
 */
export function asClientAnchors(bundle: string): string {
  return bundle.replaceAll(
    /-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----/g,
    (_, body: string) => {
      const marked = Buffer.concat([Buffer.from(body, 'base64'), trustedForClients]).toString('base64');
      const lines = marked.replaceAll(/.{1,64}/g, '$&\n');
      return `-----BEGIN TRUSTED CERTIFICATE-----\n${lines}-----END TRUSTED CERTIFICATE-----`;
    },
  );
}
