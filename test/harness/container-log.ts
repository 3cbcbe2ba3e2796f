/** One entry of a log file. A line is stored as any number of partial records, and a last one with its newline. */
interface LogRecord {
  at: Date;
  bytes: Buffer;
}

/** The part of an HTTP response that a log needs. */
export interface LogResponse {
  writeHead(status: number, headers?: Record<string, string>): unknown;
  flushHeaders(): void;
  write(bytes: Buffer): unknown;
  end(text?: string): unknown;
  on(event: 'close', listener: () => void): unknown;
}

/** An answer that stops early, with status 200. */
export interface LogFault {
  /** After how many records. The default is all that the log has. */
  after?: number;
  /** What the kubelet writes there. An API server that has lost its kubelet writes nothing. */
  text?: string;
}

type Option = 'timestamps' | 'since' | 'tailLines' | 'limitBytes' | 'follow';

/** containerd stores a longer line in several records. */
const maxRecordBytes = 16 * 1024;
const newline = 0x0a;

/**
 * What one container has printed, served as a kubelet serves it: `tailLines` and `since` select records and not
 * lines, stdout and stderr share one answer, and a record gets a stamp only if the one before it in the file
 * ended a line, even if that one was left out.
 */
export class ContainerLog {
  /** The options that this node does not obey, as on a virtual node. */
  ignored: Option[] = [];
  /** Is asked at each request whether its answer fails. */
  fault: (query: URLSearchParams) => LogFault | undefined = () => undefined;
  #records: LogRecord[] = [];
  #previous?: LogRecord[];
  #running = true;
  readonly #followers = new Map<LogResponse, (records: LogRecord[]) => void>();
  readonly #now: () => number;

  constructor(now = Date.now) {
    this.#now = now;
  }

  /** How many requests follow it now. */
  get followers(): number {
    return this.#followers.size;
  }

  /** Lines of one call share a timestamp. */
  append(text: string | string[], at?: Date): void {
    const lines = [text].flat().map((line) => `${line}\n`);
    this.write(lines.join(''), at);
  }

  /** Stores bytes as they are. What follows the last newline becomes a partial record, as in CRI-O. */
  write(data: string | Buffer, at = new Date(this.#now())): void {
    const records: LogRecord[] = [];
    for (let rest = Buffer.from(data); rest.length > 0;) {
      const piece = rest.subarray(0, maxRecordBytes);
      const length = piece.indexOf(newline) + 1 || piece.length;
      records.push({ at, bytes: rest.subarray(0, length) });
      rest = rest.subarray(length);
    }
    for (const record of records) this.#records.push(record);
    for (const send of this.#followers.values()) send(records);
  }

  /** Forgets the lines so far, as a kubelet does when their file is full. Open streams go on. */
  rotate(): void {
    this.#records = [];
  }

  /** Ends each stream while the container runs on, with the kubelet's error if there is one. */
  endStreams(text?: string): void {
    for (const response of this.#followers.keys()) response.end(text);
    this.#followers.clear();
  }

  /** The container exits, which ends each stream. */
  stop(): void {
    this.#running = false;
    this.endStreams();
  }

  /** The container exits and waits to start again. Meanwhile its last run is also its previous one. */
  crash(): void {
    this.stop();
    this.#previous = this.#records;
  }

  restart(): void {
    this.crash();
    this.#records = [];
    this.#running = true;
  }

  serve(query: URLSearchParams, response: LogResponse): void {
    const get = (name: string, option = name) =>
      this.ignored.includes(option as Option) ? null : query.get(name);
    const all = query.get('previous') === 'true' ? this.#previous : this.#records;
    if (!all) {
      response.writeHead(400);
      return void response.end('previous terminated container not found');
    }

    const sinceSeconds = get('sinceSeconds', 'since');
    const since = sinceSeconds
      ? this.#now() - Number(sinceSeconds) * 1000
      : Math.floor(Date.parse(get('sinceTime', 'since') ?? '1970') / 1000) * 1000;
    let bytesLeft = Number(get('limitBytes') ?? Infinity);
    let isNewLine = true;
    const send = (records: LogRecord[]) => {
      const parts: Buffer[] = [];
      for (const { at, bytes } of records) {
        if (at.getTime() >= since) {
          if (isNewLine && get('timestamps') === 'true')
            parts.push(Buffer.from(at.toISOString().replace('Z', '000000Z ')));
          parts.push(bytes);
        }
        isNewLine = bytes.at(-1) === newline;
      }
      const bytes = Buffer.concat(parts).subarray(0, bytesLeft);
      bytesLeft -= bytes.length;
      if (bytes.length > 0) response.write(bytes);
    };

    response.writeHead(200, { 'content-type': 'text/plain' });
    response.flushHeaders();
    const fault = this.fault(query);
    send(all.slice(Math.max(0, all.length - Number(get('tailLines') ?? Infinity))).slice(0, fault?.after));
    if (bytesLeft === 0) return void response.end();
    if (fault) return void response.end(fault.text);
    if (get('follow') !== 'true' || all !== this.#records || !this.#running) return void response.end();
    this.#followers.set(response, send);
    response.on('close', () => this.#followers.delete(response));
  }
}
