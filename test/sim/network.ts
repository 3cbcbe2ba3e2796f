/** The network in memory. It keeps each connection's order, and has neither TLS nor a limit on bandwidth. */
import type { Server } from 'node:net';
import { Duplex } from 'node:stream';
import type { Process, Scheduler } from './scheduler.ts';

/** The two ends of a connection. `dialed` is the name that the client asked for, which may be a Service's. */
export interface Route {
  client: string;
  server: string;
  dialed: string;
}

/** `drop` holds every packet until the rule ends, as TCP sends it again. `refuse` also resets the open connections. */
type Effect = 'drop' | 'refuse';

export const maxLatencyMs = 20;

export function systemError(code: string) {
  return Object.assign(new Error(code), { code });
}

export class Network {
  readonly scheduler: Scheduler;
  readonly apiServers = new Map<string, { request(from: Process, options: object): Promise<unknown> }>();
  /** The hosts behind each Service's name. */
  readonly services = new Map<string, Set<string>>();
  /** By HOST:PORT. */
  readonly listeners = new Map<string, { server: Server; process: Process }>();
  /** Each open connection, with the function that resets it. */
  readonly connections = new Map<Route, () => void>();
  /** The pipes whose packets a rule holds. */
  readonly held = new Set<Pipe>();
  /** When packets that a rule had held were delivered after all, with the host that had dialed their connection. */
  readonly releases: { client: string; heldSince: number; at: number }[] = [];
  readonly random: () => number;
  readonly #rules = new Set<{ effect: Effect; covers: (route: Route) => boolean }>();
  #lastPort = 0;

  constructor(scheduler: Scheduler, random: () => number) {
    this.scheduler = scheduler;
    this.random = random;
  }

  /** Returns the function that ends the rule. */
  block(effect: Effect, covers: (route: Route) => boolean) {
    const rule = { effect, covers };
    this.#rules.add(rule);
    if (effect === 'refuse') for (const [route, reset] of this.connections) if (covers(route)) reset();
    return () => {
      this.#rules.delete(rule);
      for (const pipe of this.held) pipe.flush();
    };
  }

  has(effect: Effect, route: Route) {
    for (const rule of this.#rules) if (rule.effect === effect && rule.covers(route)) return true;
    return false;
  }

  connect(process: Process, dialed: string, port: number, protocol: 'tcp' | 'tls') {
    const hosts = [...(this.services.get(dialed) ?? [dialed])];
    const route = { client: process.host, server: hosts[Math.floor(this.random() * hosts.length)], dialed };
    const [there, back] = [new Pipe(this, route), new Pipe(this, route)];
    const client = new MemorySocket(process, there, { remoteAddress: route.server, remotePort: port });
    const accept = () => {
      const listener = this.listeners.get(`${route.server}:${port}`);
      if (client.destroyed || process.isDead) return;
      if (!listener || this.has('refuse', route)) return back.send(() => client.fail('ECONNREFUSED'));
      const remote = { remoteAddress: route.client, remotePort: ++this.#lastPort };
      const accepted = new MemorySocket(listener.process, back, remote);
      accepted.allowHalfOpen = true;
      [client.peer, accepted.peer] = [accepted, client];
      this.connections.set(route, () => [client, accepted].forEach((end) => end.fail('ECONNRESET')));
      client.once('close', () => this.connections.delete(route));
      // The kernel completes TCP's handshake even for a paused process, but TLS needs the process.
      back.send(() => process.input(() => client.establish('connect', protocol === 'tcp')));
      listener.process.input(() => {
        listener.server.emit('connection', accepted);
        if (accepted.destroyed || protocol === 'tcp') return;
        listener.server.emit('secureConnection', accepted);
        back.send(() => process.input(() => client.establish('secureConnect', true)));
      });
    };
    client.connecting = true;
    process.input(() => client.emit('lookup', null));
    there.send(accept);
    return client;
  }
}

/** One direction of a connection. */
export class Pipe {
  readonly #network: Network;
  readonly #route: Route;
  readonly #latencyMs: number;
  readonly #arrived: (() => void)[] = [];
  #heldSince = 0;

  constructor(network: Network, route: Route) {
    this.#network = network;
    this.#route = route;
    this.#latencyMs = 1 + Math.floor(network.random() ** 3 * maxLatencyMs);
  }

  send(deliver: () => void) {
    this.#network.scheduler.after(this.#latencyMs, undefined, () => {
      this.#arrived.push(deliver);
      this.flush();
    });
  }

  flush() {
    const network = this.#network;
    const { now } = network.scheduler;
    if (!network.held.has(this)) this.#heldSince = now;
    if (network.has('drop', this.#route)) return void network.held.add(this);
    if (network.held.delete(this))
      network.releases.push({ client: this.#route.client, heldSince: this.#heldSince, at: now });
    for (const deliver of this.#arrived.splice(0)) deliver();
  }
}

/** What the product, `node:http`, ws and undici use of a TLS socket. Every peer has a valid certificate. */
export class MemorySocket extends Duplex {
  peer: MemorySocket | undefined;
  connecting = false;
  bytesRead = 0;
  bytesWritten = 0;
  readonly authorized = true;
  readonly #process: Process;
  readonly #pipe: Pipe;
  /** Writes wait for the handshake. */
  #firstWrite: (() => void) | undefined;
  #isClosed = false;

  constructor(process: Process, pipe: Pipe, remote: { remoteAddress: string; remotePort: number }) {
    super({ allowHalfOpen: false });
    this.#process = process;
    this.#pipe = pipe;
    Object.assign(this, remote);
    process.atDeath.add(this.#close);
  }

  establish(event: string, isLastHandshake: boolean) {
    if (this.destroyed) return;
    const write = this.#firstWrite;
    this.connecting = !isLastHandshake;
    this.emit(event);
    if (isLastHandshake) write?.();
  }

  fail(code: string) {
    this.#process.input(() => this.destroy(systemError(code)));
  }

  override _read() {}

  override _writev(chunks: { chunk: Buffer }[], done: () => void) {
    if (this.connecting) return void (this.#firstWrite = () => this._writev(chunks, done));
    const bytes = Buffer.concat(chunks.map(({ chunk }) => chunk));
    this.bytesWritten += bytes.length;
    this.#pipe.send(() => this.peer!.#receive(bytes));
    done();
  }

  override _final(done: () => void) {
    if (this.connecting) return void (this.#firstWrite = () => this._final(done));
    this.#sendEnd();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void) {
    this.#close();
    done(error);
  }

  destroySoon() {
    this.end(() => this.destroy());
  }

  setNoDelay = () => this;
  setKeepAlive = () => this;
  setTimeout = () => this;
  ref = () => this;
  unref = () => this;
  getPeerCertificate = () => ({ subject: { CN: 'front-proxy' } });
  getPeerX509Certificate = () => ({ checkHost: (name: string) => name });

  readonly #close = () => {
    this.#isClosed = true;
    this.#process.atDeath.delete(this.#close);
    this.#sendEnd();
  };

  #sendEnd() {
    this.#pipe.send(() => this.peer && this.peer.#receive(null));
  }

  #receive(bytes: Buffer | null) {
    if (this.#isClosed && bytes) this.#pipe.send(() => this.peer!.fail('ECONNRESET'));
    if (this.#isClosed) return;
    this.#process.input(() => {
      this.bytesRead += bytes?.length ?? 0;
      if (!this.destroyed) this.push(bytes);
    });
  }
}
