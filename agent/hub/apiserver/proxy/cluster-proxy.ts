/**
 * A cluster's own context. The hub parses a request as an API server would, checks the user's rights, and builds the
 * request again from what it checked. A stream that fails is cut, never ended, so that no client takes half of an
 * answer for the whole.
 */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { FedError } from '../../../../shared/base/errors.ts';
import { Scope } from '../../../../shared/base/runtime.ts';
import { type RawRequest, type RawResponse, requestHeadSchema } from '../../../../shared/kube/raw-request.ts';
import { parseRequestInfo, type RequestInfo } from '../../../../shared/kube/request-info.ts';
import { lostFieldManager } from '../../../../shared/member/attribution.ts';
import { type CopyWrite, findCopyWrite, type PlacementController } from '../../controllers/index.ts';
import { attemptRemedy } from '../../links/index.ts';
import { reserveWindow } from '../query/quotas.ts';
import type { ProxyCall } from '../query/request.ts';
import { authorize, codeForClient, inCluster, withinCeiling } from './access.ts';
import { reportSpdyCut, reportWebsocketCut } from './exec-streams.ts';
import { requestHeaders, responseHeaders, warningHeader } from './headers.ts';
import { dropStalled, errorEvent, sendFailure } from './responses.ts';

const newline = 0x0a;

export async function proxyCluster(
  call: ProxyCall,
  name: string,
  placements: PlacementController,
): Promise<void> {
  const { request, response, signal } = call;
  const info = parseRequestInfo(request.method ?? '', call.path, call.parameters);
  let answer: RawResponse;
  let write: CopyWrite | undefined;
  try {
    await authorize(call, name, info);
    if (info.verb === 'list') await reserveWindow(call.account, signal);
    const entry = call.registry.entries.get(name);
    if (entry && info.type === 'resource')
      write = await findCopyWrite(
        (namespace) => placements.inNamespace(namespace, entry),
        info,
        call.parameters,
        call.audit.attribution,
      );
    answer = await forward(call, name, info, write);
  } catch (error) {
    if (info.type === 'resource' || !(error instanceof FedError)) throw error;
    // kubectl drops the Status of a failed discovery, but it prints warnings.
    return sendFailure(response, error, { warning: warningHeader(error.message) });
  }
  // An exec is logged when it begins.
  call.audit.answered(answer.status);
  const headers = responseHeaders(answer);
  const warnings = write && answer.status < 300 ? await write.warnings() : [];
  // kubectl never prints why a port-forward ended, so it is told when it reads the pod beforehand.
  if (request.headers['kubectl-command'] === 'kubectl port-forward') warnings.push(call.limitNotice);
  if (warnings.length > 0) headers.warning = [headers.warning ?? [], warnings.map(warningHeader)].flat();
  // The client must see that a watch or log has begun, even if it is quiet.
  response.writeHead(answer.status, headers).flushHeaders();
  const subresource = info.type === 'resource' ? info.subresource : undefined;
  // Where a failure can be reported, the signal fails only the body, and the connection stays open for the report.
  if (answer.status === 101) {
    const isExec = subresource === 'exec' || subresource === 'attach';
    await pipeline(isExec ? reportExecCut(answer, request) : answer.body, request.socket);
    return request.socket.destroySoon();
  }
  if (isJsonWatch(answer, info))
    return await pipeline(dropStalled(reportWatchCut(answer.body, response), response, call.clock), response);
  // A person may leave a log open in a pager for any time, and it holds no more than its window.
  const body = subresource === 'log' ? answer.body : dropStalled(answer.body, response, call.clock);
  await pipeline(body, response, { signal });
}

function reportExecCut(answer: RawResponse, { headers }: IncomingMessage): AsyncIterable<Buffer> {
  return /^spdy/i.test(headers.upgrade ?? '') ? reportSpdyCut(answer) : reportWebsocketCut(answer.body);
}

function isJsonWatch({ status, headers }: RawResponse, { verb }: RequestInfo): boolean {
  const isJson = String(headers['content-type']).startsWith('application/json');
  return verb === 'watch' && status === 200 && isJson && !headers['content-encoding'];
}

/** Sends the cause of a cut as a last event, unless half an event was sent. It is all that `kubectl get -w` shows. */
async function* reportWatchCut(
  body: AsyncIterable<Buffer>,
  response: ServerResponse,
): AsyncGenerator<Buffer> {
  let isBetweenEvents = true;
  try {
    for await (const chunk of body) {
      isBetweenEvents = chunk.at(-1) === newline;
      yield chunk;
    }
  } catch (error) {
    // The event is written directly, since the cut that follows would discard a yielded one.
    if (isBetweenEvents) await new Promise((sent) => response.write(errorEvent(FedError.from(error)), sent));
    throw error;
  }
}

async function forward(
  call: ProxyCall,
  name: string,
  info: RequestInfo,
  write?: CopyWrite,
): Promise<RawResponse> {
  const entry = call.registry.entries.get(name);
  if (!entry) throw inCluster(name, 'UnknownCluster', 'it has not joined; see: kubectl fed clusters');
  // A leaving cluster keeps its tunnel for a while, but not for users. The scope ends with the call.
  const scope = new Scope(call.signal);
  const { signal } = scope;
  call.registry.changes.listen(() => {
    if (call.registry.entries.get(name) !== entry)
      scope.abort(new FedError('UnknownCluster', 'it has left the fleet'));
  }, signal);
  const forwarded = rebuild(call.request, info, call.parameters);
  if (write && forwarded.body) forwarded.body = write.observe(forwarded.body);
  try {
    const member = call.metered(entry.member);
    const answer = await member.request(forwarded, signal);
    if (answer.status === 101 && !forwarded.headers.upgrade)
      throw new FedError('ProtocolError', 'it switched protocols unasked');
    if (answer.status === 401 && (info.type !== 'resource' || info.subresource !== 'proxy'))
      throw new FedError('Unauthorized', "its API server refused the agent's token");
    // Quotas and admission answer 403 too, and their messages are passed on unchanged.
    const isRefused = answer.status === 403 && info.type === 'resource';
    if (isRefused && !(await withinCeiling(member, info, signal)))
      throw new FedError('Forbidden', attemptRemedy(entry.object, info));
    return answer;
  } catch (cause) {
    throw inCluster(name, codeForClient(cause), FedError.from(cause).message);
  }
}

/** A server-side apply must name its manager, and a proxied query belongs to the program behind the proxy. */
function takesManagerFromClient({ headers }: IncomingMessage, info: RequestInfo): boolean {
  if (info.type !== 'resource' || info.subresource === 'proxy' || headers.upgrade) return false;
  const isApply = headers['content-type']?.startsWith('application/apply-patch');
  return ['create', 'update', 'patch'].includes(info.verb) && !isApply;
}

/** Builds the request from what was authorised, so that the member cannot read it as something else. */
function rebuild(request: IncomingMessage, info: RequestInfo, parameters: URLSearchParams): RawRequest {
  const query = new URLSearchParams(parameters);
  if (info.type === 'resource' && info.subresource !== 'proxy') query.delete('watch');
  if (info.verb === 'watch') query.set('watch', 'true');
  const method = requestHeadSchema.shape.method.parse(request.method);
  const headers = requestHeaders(request);
  const manager = takesManagerFromClient(request, info) && lostFieldManager(request.headers['user-agent']);
  if (manager && !query.get('fieldManager')) query.set('fieldManager', manager);
  const content = method === 'GET' || method === 'HEAD' ? undefined : request;
  const source = headers.upgrade ? request.socket : content;
  return {
    method,
    path: query.size > 0 ? `${info.path}?${query.toString()}` : info.path,
    headers,
    // The answer goes out on the same socket, which must outlive the reading.
    body: source?.iterator({ destroyOnReturn: false }),
  };
}
