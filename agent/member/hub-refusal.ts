import { readJsonBody } from '../../shared/base/bounded.ts';
import { FedError } from '../../shared/base/errors.ts';
import type { ApiResponse } from '../../shared/kube/transport.ts';
import { errorOf, faultSchema, hubTimeHeader, parseMessage } from '../../shared/tunnel/messages.ts';

/** Why a request to the hub did not succeed. Only the hub's own answers are believed: a load balancer sends 401 too. */
export async function hubRefusal({ status, headers, body }: ApiResponse, host: string): Promise<FedError> {
  if (headers[hubTimeHeader] !== undefined)
    return errorOf(parseMessage(faultSchema, await readJsonBody(body)));
  if (status === 407) return new FedError('ProxyRefused', `the proxy wants a valid login (407) for ${host}`);
  return new FedError('UnexpectedAnswer', `something other than the hub answered HTTP ${status} for ${host}`);
}
