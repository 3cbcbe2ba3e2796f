import type { IncomingMessage, ServerResponse } from 'node:http';
import type { PluginRequest } from './plugin-endpoints.ts';

/** A stock client's request, to one cluster's context or to the fleet's. */
export interface ProxyCall extends PluginRequest {
  request: IncomingMessage;
  response: ServerResponse;
  /** What follows `proxy`, still escaped and with its dot segments: for `parseRequestInfo`. */
  path: string;
  /** Says when the hub ends a stream. */
  limitNotice: string;
}
