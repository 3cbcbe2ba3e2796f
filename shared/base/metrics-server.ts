import { createServer } from 'node:http';
import { collectDefaultMetrics, Counter, Gauge, type Registry } from 'prom-client';
import { FedError } from './errors.ts';
import { type Address, listen } from './listen.ts';
import type { Runtime } from './runtime.ts';

/** Serves until the signal aborts, and adds the usual `process_` and `nodejs_` metrics to the registry. */
export async function serveMetrics(
  address: Address,
  { registry, isReady }: { registry: Registry; isReady: () => boolean },
  { log, signal }: Pick<Runtime, 'log' | 'signal'>,
): Promise<void> {
  collectDefaultMetrics({ register: registry });
  const server = createServer((request, response) => {
    const send = (status: number, body: string, type = 'text/plain; charset=utf-8'): void => {
      response.writeHead(status, { 'content-type': type }).end(body);
    };
    switch (request.url?.split('?')[0]) {
      case '/healthz':
        return send(200, 'ok\n');
      case '/readyz':
        return isReady() ? send(200, 'ok\n') : send(503, 'not ready\n');
      case '/metrics':
        return void registry.metrics().then(
          (text) => send(200, text, registry.contentType),
          (error: unknown) => {
            log.error(`collecting metrics fails: ${FedError.from(error).message}`);
            send(500, 'cannot collect the metrics; see the log\n');
          },
        );
      default:
        return send(404, 'not found; try /metrics, /healthz or /readyz\n');
    }
  });
  await listen(server, address, signal);
}

/** A metric's value, or none. With labels, it is nested: the keys of each level are the values of one label. */
export type Reading = number | undefined | { [labelValue: string]: Reading };

/** Adds a metric whose series are read anew at each scrape. It is a counter if its name ends in `_total`. */
export function addMetric(
  registry: Registry,
  name: string,
  help: string,
  read: () => Reading,
  labelNames: string[] = [],
): void {
  function fill(reading: Reading, labels: string[]): void {
    if (typeof reading === 'number') metric.labels(...labels).inc(reading);
    else for (const [label, inner] of Object.entries(reading ?? {})) fill(inner, [...labels, label]);
  }
  function collect(): void {
    metric.reset();
    fill(read(), []);
  }
  const options = { name, help, labelNames, registers: [registry], collect };
  const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
}
