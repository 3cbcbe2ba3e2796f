import { type ErrorCode, FedError } from '../base/errors.ts';

const causes: [pattern: RegExp, code: ErrorCode, text: string][] = [
  [/^(ENOTFOUND|EAI_)/, 'UnknownHost', 'its name does not resolve'],
  [/^ECONNREFUSED$/, 'ConnectionRefused', 'the connection was refused'],
  [
    /^ERR_OSSL_(X509|PEM|ASN1|UNSUPPORTED|BAD_DECRYPT)/,
    'LoginFailed',
    'the client certificate and key are damaged or no pair',
  ],
  [/^ERR_SSL_(WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG)$/, 'Unreachable', 'it does not speak HTTPS'],
  [
    /^UND_ERR_PRX_TLS$|^(?!ERR_SSL_).*CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$/,
    'UntrustedCertificate',
    'its certificate is not trusted',
  ],
  [
    /^(ECONNRESET|EPIPE|UND_ERR_(SOCKET|RES_CONTENT_LENGTH_MISMATCH))$/,
    'ConnectionLost',
    'the connection was cut',
  ],
  [/TIMEOUT$|^ETIMEDOUT$/, 'Timeout', 'it did not answer in time'],
];

/** Names the cause of a failed connection to `host`, from the error code of Node.js or undici. */
export function networkError(error: unknown, host: string, proxyHost?: string): FedError {
  if (error instanceof FedError) return error;
  const { code: systemCode = '', message } = error as NodeJS.ErrnoException;
  const route = proxyHost ? `${host} through the proxy ${proxyHost}` : host;
  // undici reports a refused CONNECT as an abort.
  if (proxyHost && systemCode === 'UND_ERR_ABORTED') {
    return new FedError('ProxyRefused', `cannot reach ${route}: the proxy refused (${message})`, {
      cause: error,
    });
  }
  const [, code = 'Unreachable', text = message.trim()] =
    causes.find(([pattern]) => pattern.test(systemCode)) ?? [];
  const detail = code === 'UntrustedCertificate' ? ` (${message})` : '';
  return new FedError(code, `cannot reach ${route}: ${text}${detail}`, { cause: error });
}
