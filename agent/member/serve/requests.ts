import { type Hold, processBudget, throttled } from '../../../shared/base/budget.ts';
import { discover } from '../../../shared/member/discovery.ts';
import { listPages } from '../../../shared/member/list.ts';
import { catalogueHash, type ListEvent, type WatchEvent } from '../../../shared/member/member.ts';
import { unpackedBytes } from '../../../shared/member/page.ts';
import { markVersion } from '../../../shared/member/resource-version.ts';
import { watchChanges } from '../../../shared/member/watch.ts';
import { initialWindow } from '../../../shared/tunnel/frame.ts';
import {
  type AnswerEvent,
  faultOf,
  packCatalogue,
  parseMessage,
  type ProbeAnswer,
  type StreamRequest,
  streamRequestSchema,
} from '../../../shared/tunnel/messages.ts';
import type { Stream } from '../../../shared/tunnel/stream.ts';
import type { AgentContext } from '../connection/context.ts';
import { readLeaseMarks } from '../election/leases.ts';

/** A list waits this long for an observation that is about to begin, which spares a watch a second list. */
const observerWaitMs = 500;
/** A change that waits to be sent is in memory as text, parsed, packed, and as a record. */
const copiesOfChange = 4;

/** Answers one request of the hub. A failure resets the stream, and a reset cancels the work. */
export function serveStream(context: AgentContext, request: unknown, stream: Stream): Promise<void> {
  return stream.respond(() => answer(context, parseMessage(streamRequestSchema, request), stream));
}

async function* answer(
  context: AgentContext,
  request: StreamRequest,
  stream: Stream,
): AsyncGenerator<ListEvent | WatchEvent | AnswerEvent> {
  const { api, clock, observer } = context;
  const { signal } = stream;
  switch (request.type) {
    case 'diagnose':
      yield { type: 'diagnose', checks: await context.diagnose(signal) };
      return;
    case 'leases':
      yield { type: 'leases', marks: await readLeaseMarks(context.own, signal) };
      return;
    case 'echo':
      for await (const bytes of stream) yield { type: 'chunk', bytes };
      return;
    case 'catalogue': {
      const { timeoutMs, attribution } = request;
      const catalogue = await discover({ api: api.reads, clock, timeoutMs, signal, attribution });
      yield {
        type: 'catalogue',
        bytes: catalogueHash(catalogue) === request.knownHash ? undefined : await packCatalogue(catalogue),
      };
      return;
    }
    case 'request': {
      const sent = { ...request.head, body: request.hasBody ? stream : undefined };
      const { status, headers, body } = await api.reads.raw(sent, signal);
      yield { type: 'head', status, headers };
      for await (const bytes of body) if (bytes.length > 0) yield { type: 'chunk', bytes };
      return;
    }
    case 'list': {
      const { list, withMarks } = request;
      using hold = processBudget.hold(list.account ?? '', signal);
      const reader = {
        api: api.reads,
        clock,
        timeoutMs: list.timeoutMs,
        signal,
        hold,
        attribution: list.attribution,
      };
      return yield* withMarks ? observer.list(reader, list, observerWaitMs) : listPages(reader, list);
    }
    case 'watch': {
      const { watch, mark } = request;
      const reader = {
        api: api.watches,
        clock,
        timeoutMs: watch.timeoutMs,
        signal,
        attribution: watch.attribution,
      };
      const events =
        mark === undefined
          ? watchChanges(reader, watch)
          : observer.watch(reader, { ...watch, resourceVersion: markVersion(watch.resourceVersion, mark) });
      using hold = processBudget.hold(watch.account ?? '', signal);
      return yield* chargingChanges(events, hold);
    }
  }
}

/** Charges large changes for as long as they wait to be sent. A watch that is refused resumes, and loses nothing. */
async function* chargingChanges(
  events: AsyncIterable<WatchEvent>,
  hold: Hold,
): AsyncGenerator<WatchEvent, void> {
  for await (const event of events) {
    const mayWait = event.type === 'changes' && unpackedBytes(event.bytes) > initialWindow;
    if (mayWait && !hold.tryGrow(copiesOfChange * unpackedBytes(event.bytes))) throw throttled();
    yield event;
    hold.shrink(0);
  }
}

/** A probe reads on the connections that the hub's own requests use. */
export async function answerProbe({ api, clock, timers }: AgentContext): Promise<ProbeAnswer> {
  const startedAt = clock.now();
  const error = await api.check(api.reads, timers.checkTimeoutMs);
  return { readMs: Number((clock.now() - startedAt).toFixed(1)), fault: error && faultOf(error) };
}
