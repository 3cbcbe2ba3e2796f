import { PassThrough, Readable } from 'node:stream';
import { onTestFinished } from 'vitest';
import { followLog } from '../../../../../plugin/commands/logs/follow.ts';
import { LineFormatter } from '../../../../../plugin/commands/logs/lines.ts';
import type { LogRange, LogSource } from '../../../../../plugin/commands/logs/plan.ts';
import type { LogContext } from '../../../../../plugin/commands/logs/request.ts';
import { readLogs } from '../../../../../plugin/commands/logs/run.ts';
import { Scope } from '../../../../../shared/base/runtime.ts';
import type { Answer } from '../../../../../shared/fleet/answer.ts';
import { packPage } from '../../../../../shared/member/page.ts';
import { ContainerLog } from '../../../../harness/container-log.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

/** The node's time, `ms` after the test began. */
export const at = (ms: number) => new Date(1e12 + ms);

export const podOf = (name: string, more = {}) => ({
  metadata: { name, namespace: 'shop', uid: name },
  spec: { containers: [{ name: 'app' }] },
  status: { containerStatuses: [{ name: 'app', state: { running: {} } }] },
  ...more,
});

export async function answerOf(pods: ReturnType<typeof podOf>[], more = {}) {
  const pages = [await packPage({ rows: pods.map((object) => ({ object })) })];
  const coverage = { name: 'eu', state: 'fresh', items: pods.length, ...more };
  return { hidden: 0, clusters: [{ coverage, parts: [{ pages }] }] } as Answer;
}

/** One log on the stand-in kubelet, behind a route that a test can break. Its output is that of `--prefix=false`. */
export function setUp(range: LogRange = {}) {
  const clock = new ManualClock();
  const scope = new Scope();
  onTestFinished(() => scope.abort());
  const log = new ContainerLog(() => at(clock.now()).getTime());
  const source: LogSource = {
    cluster: 'eu',
    label: 'eu/web/app',
    path: '/log',
    container: 'app',
    restarts: 0,
    state: 'started',
  };
  const bodies = new Set<PassThrough>();
  const silenced = new WeakSet<PassThrough>();
  const route = {
    /** The pod as the lists show it. */
    listed: source,
    failure: undefined as { status: number; body?: object } | undefined,
    requests: [] as URLSearchParams[],
    bytes: 0,
    list: (): Promise<Answer> => answerOf([]),
    cutStreams: (error: Error) => bodies.forEach((body) => body.destroy(error)),
    silenceStreams: () => bodies.forEach((body) => silenced.add(body)),
    /** Ends the streams, and answers 503 until `failure` is cleared. */
    goDown() {
      route.failure = { status: 503, body: { message: 'eu is down' } };
      log.endStreams();
    },
    restart() {
      log.restart();
      route.listed = { ...route.listed, restarts: route.listed.restarts + 1 };
    },
  };

  function serve(query: URLSearchParams, signal?: AbortSignal) {
    const body = new PassThrough().on('error', () => {}).on('close', () => bodies.delete(body));
    bodies.add(body);
    signal?.addEventListener('abort', () => body.destroy(signal.reason));
    const answer = { status: 0, headers: {}, body };
    log.serve(query, {
      writeHead: (status) => (answer.status = status),
      flushHeaders() {},
      write(bytes) {
        route.bytes += bytes.length;
        if (!silenced.has(body)) body.write(bytes);
      },
      end: (text) => silenced.has(body) || body.end(text),
      on: (event, listener) => body.on(event, listener),
    });
    return answer;
  }

  const formatter = new LineFormatter({ prefix: false, isTerminal: false });
  const output: Buffer[] = [];
  const reported: string[] = [];
  const context: LogContext = {
    clock,
    range,
    timeoutMs: 10_000,
    startedAt: 0,
    signal: scope.signal,
    report: (line) => reported.push(line),
    write: async ({ label }, text) => void output.push(Buffer.from(formatter.format(label, text))),
    fleet: {
      list: () => route.list(),
      async get(_, { query = {}, signal }) {
        const given = Object.entries(query).filter(([, value]) => value !== undefined);
        const parameters = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
        route.requests.push(parameters);
        if (!route.failure) return serve(parameters, signal);
        const body = Readable.from([JSON.stringify({ kind: 'Status', ...route.failure.body })]);
        return { status: route.failure.status, headers: {}, body };
      },
    },
  };
  return {
    clock,
    log,
    route,
    context,
    reported,
    /** In Latin-1. */
    printed: () => Buffer.concat(output).toString('latin1'),
    /** What the node gives kubectl, which prints it unchanged. */
    plain: async (query = '') =>
      Buffer.concat(await serve(new URLSearchParams(query)).body.toArray()).toString('latin1'),
    read: async () => (await readLogs(context, [source], 5))[0],
    /** Resolves once the first stream is open, with a function that ends the container and gives the result. */
    follow: async () => {
      const following = followLog(context, source, () => route.listed);
      await clock.advance(0);
      return async () => {
        route.listed = { ...route.listed, state: 'finished' };
        log.stop();
        await clock.advance(40_000);
        return (await following).result;
      };
    },
  };
}
