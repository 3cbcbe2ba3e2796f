import { type ErrorCode, FedError } from '../base/errors.ts';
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

/** The error for a failed request. Its `cause` is the server's Status, if the body was one. */
export function statusError(httpStatus: number, body: string): FedError {
  const status = parseStatus(body);
  const message =
    status?.message ?? `HTTP ${httpStatus} ${body.replaceAll(/\s+/g, ' ').slice(0, 200)}`.trim();
  return new FedError(codeByStatus[httpStatus] ?? 'APIError', message, { cause: status });
}

function parseStatus(body: string): Status | undefined {
  try {
    const value = JSON.parse(body) as Partial<Status> | null;
    return value?.kind === 'Status' ? (value as Status) : undefined;
  } catch {
    // Proxies and the aggregator answer in HTML or plain text.
    return undefined;
  }
}
