import { type ErrorCode, FedError } from '../fed-error.ts';

const causes: [pattern: RegExp, code: ErrorCode, text: string][] = [
  [/^(ENOTFOUND|EAI_)/, 'UnknownHost', 'its name does not resolve'],
  [/^ECONNREFUSED$/, 'ConnectionRefused', 'the connection was refused'],
  [/CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$/, 'UntrustedCertificate', 'its certificate is not trusted'],
  [
    /^(ECONNRESET|EPIPE|UND_ERR_(SOCKET|RES_CONTENT_LENGTH_MISMATCH))$/,
    'ConnectionLost',
    'the connection was cut',
  ],
  [/TIMEOUT$|^ETIMEDOUT$/, 'Timeout', 'it did not answer in time'],
];

/** Names the cause of a failed connection to `host`, from the error code of Node.js or undici. */
export function networkError(error: unknown, host: string): FedError {
  if (error instanceof FedError) return error;
  const { code: systemCode = '', message } = error as NodeJS.ErrnoException;
  const [, code = 'Unreachable', text = message] = causes.find(([pattern]) => pattern.test(systemCode)) ?? [];
  const detail = code === 'UntrustedCertificate' ? ` (${message})` : '';
  return new FedError(code, `cannot reach ${host}: ${text}${detail}`, { cause: error });
}
