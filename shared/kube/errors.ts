import { type ErrorCode, FedError } from '../base/errors.ts';
import { tryParseJson } from '../base/json.ts';
import type { Status } from './objects.ts';

const codeByStatus: Record<number, ErrorCode> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  409: 'Conflict',
  410: 'Expired',
  413: 'TooLarge',
  422: 'BadRequest',
  429: 'Throttled',
  503: 'Unavailable',
};

export function httpStatusOf(code: ErrorCode): number {
  return Number(Object.entries(codeByStatus).find(([, known]) => known === code)?.[0] ?? 500);
}

/** The error's `cause` is the server's Status, if the body was one. */
export function statusError(httpStatus: number, body: string): FedError {
  // Proxies and the aggregator answer in HTML or plain text.
  const value = tryParseJson(body) as Status | null | undefined;
  const status = value?.kind === 'Status' ? value : undefined;
  const message =
    status?.message ?? `HTTP ${httpStatus} ${body.replaceAll(/\s+/g, ' ').slice(0, 200)}`.trim();
  return new FedError(codeByStatus[httpStatus] ?? 'APIError', message, { cause: status });
}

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

export function networkError(error: unknown, host: string, proxyHost?: string): FedError {
  if (error instanceof FedError) return error;
  const { code: systemCode = '', message } = error as NodeJS.ErrnoException;
  const route = proxyHost ? `${host} through the proxy ${proxyHost}` : host;
  const failure = (code: ErrorCode, why: string): FedError =>
    new FedError(code, `cannot reach ${route}: ${why}`, { cause: error });
  // undici reports a refused CONNECT as an abort.
  if (proxyHost && systemCode === 'UND_ERR_ABORTED')
    return failure('ProxyRefused', `the proxy refused (${message})`);
  const [, code = 'Unreachable', text = message.trim()] =
    causes.find(([pattern]) => pattern.test(systemCode)) ?? [];
  return failure(code, code === 'UntrustedCertificate' ? `${text} (${message})` : text);
}
