import { Readable } from 'node:stream';
import * as z from 'zod';
import { bounded, readJsonBody } from '../../../shared/base/bounded.ts';
import { succeeded } from '../../../shared/kube/transport.ts';
import type { Member } from '../../../shared/member/member.ts';
import { parseMessage } from '../../../shared/tunnel/messages.ts';
import type { ResourceInfo } from './request-info.ts';

export type Attempt = Omit<ResourceInfo, 'type' | 'version' | 'path'>;

const answerSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

/** Asks the member whether its own RBAC lets the fleet do this. */
export async function withinCeiling(member: Member, attempt: Attempt, signal: AbortSignal): Promise<boolean> {
  const { verb, group, resource, subresource, namespace, name } = attempt;
  const review = { spec: { resourceAttributes: { verb, group, resource, subresource, namespace, name } } };
  const answer = await member.request(
    {
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
      headers: { 'content-type': 'application/json', accept: 'application/json' },
      body: Readable.from([Buffer.from(JSON.stringify(review))]),
    },
    signal,
  );
  const { body } = await succeeded({ ...answer, body: bounded(answer.body) });
  return parseMessage(answerSchema, await readJsonBody(body)).status.allowed;
}
