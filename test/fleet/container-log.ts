import type { ServerResponse } from 'node:http';

interface Line {
  at: Date;
  text: string;
}

/** What one container has printed, served as a kubelet serves it. */
export class ContainerLog {
  #lines: Line[] = [];
  #previous?: Line[];
  #running = true;
  readonly #followers = new Map<ServerResponse, (line: Line) => void>();

  /** How many requests follow it now. */
  get followers(): number {
    return this.#followers.size;
  }

  /** Lines of one call share a timestamp. */
  append(text: string | string[], at = new Date()): void {
    for (const line of [text].flat().map((each) => ({ at, text: each }))) {
      this.#lines.push(line);
      for (const send of this.#followers.values()) send(line);
    }
  }

  /** Forgets the lines so far, as a kubelet does when their file is full. */
  rotate(): void {
    this.#lines = [];
  }

  /** The container exits, which ends each stream. */
  stop(): void {
    this.#running = false;
    for (const response of this.#followers.keys()) response.end();
    this.#followers.clear();
  }

  restart(): void {
    this.stop();
    this.#previous = this.#lines;
    this.#lines = [];
    this.#running = true;
  }

  serve(query: URLSearchParams, response: ServerResponse): void {
    const isSet = (name: string) => query.get(name) === 'true';
    const lines = isSet('previous') ? this.#previous : this.#lines;
    if (!lines) return void response.writeHead(400).end('previous terminated container not found');

    let since = Date.parse(query.get('sinceTime') ?? '1970');
    if (query.has('sinceSeconds')) since = Date.now() - Number(query.get('sinceSeconds')) * 1000;
    const send = ({ at, text }: Line) => {
      const stamp = isSet('timestamps') ? at.toISOString().replace('Z', '000000Z ') : '';
      if (at.getTime() >= since) response.write(`${stamp}${text}\n`);
    };
    response.writeHead(200, { 'content-type': 'text/plain' }).flushHeaders();
    lines.slice(Math.max(0, lines.length - Number(query.get('tailLines') ?? Infinity))).forEach(send);
    if (!isSet('follow') || isSet('previous') || !this.#running) return void response.end();
    this.#followers.set(response, send);
    response.on('close', () => this.#followers.delete(response));
  }
}
