import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { type FedError, hasCode, networkCodes, outageCodes } from '../../../shared/base/errors.ts';
import { httpStatusOf } from '../../../shared/kube/errors.ts';
import { sendJson } from '../links/responses.ts';

/** Answers with a Kubernetes Status, whose `reason` is the error's code. */
export function sendFailure(response: ServerResponse, error: FedError, headers?: OutgoingHttpHeaders): void {
  const code = statusOf(error);
  sendJson(response, code, failureStatus(error, code), headers);
}

/** The line with which a watch fails after its answer has begun. */
export function errorEvent(error: FedError): string {
  const object = { ...failureStatus(error, statusOf(error)), metadata: {} };
  return `${JSON.stringify({ type: 'ERROR', object })}\n`;
}

function failureStatus({ code: reason, message }: FedError, code: number): object {
  return { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, reason, message };
}

function statusOf(error: FedError): number {
  const { code } = error;
  if (code === 'Usage') return 400;
  // Not 404 for a cluster that is unknown: a client would take the object for absent.
  const isDown = hasCode(error, ...outageCodes, 'UnknownCluster', 'Timeout', ...networkCodes);
  return isDown ? 503 : httpStatusOf(code);
}
