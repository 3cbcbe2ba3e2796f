/**
 * Puts the simulation beneath the product, in the place of Node's timers, clocks, randomness and sockets. Import this
 * before anything else. It changes the whole thread, which from then on cannot reach a real socket.
 */
import crypto from 'node:crypto';
import dns from 'node:dns';
import http from 'node:http';
import https from 'node:https';
import { createRequire, syncBuiltinESMExports } from 'node:module';
import net from 'node:net';
import timers from 'node:timers/promises';
import tls from 'node:tls';
import v8 from 'node:v8';
import zlib from 'node:zlib';
import { MemorySocket, Network } from './network.ts';
import { createRandom } from './random.ts';
import { Scheduler } from './scheduler.ts';

export interface World {
  scheduler: Scheduler;
  network: Network;
  /** Takes the log lines of every process, and the faults. */
  trace: (who: string, text: string) => void;
}

const startOfTime = Date.UTC(2030, 0, 1);
export const toSimulatedMs = (timestamp: string) => Date.parse(timestamp) - startOfTime;
export const toWallMs = (simulatedMs: number) => startOfTime + simulatedMs;

export let world = createWorld(0, () => {});

/** Replaces the world. The processes of the one before never run again. */
export function enterWorld(seed: number, trace: World['trace']) {
  Math.random = createRandom(seed, 'product').fraction;
  return (world = createWorld(seed, trace));
}

function createWorld(seed: number, trace: World['trace']): World {
  const scheduler = new Scheduler();
  return { scheduler, network: new Network(scheduler, createRandom(seed, 'network').fraction), trace };
}

export const currentProcess = () => world.scheduler.current!;

class Timer {
  cancel = () => {};
  readonly #ms: number;
  readonly #call: () => void;

  constructor(ms: number, call: () => void) {
    this.#ms = ms;
    this.#call = call;
    this.refresh();
  }

  refresh() {
    this.cancel();
    this.cancel = world.scheduler.after(this.#ms, currentProcess(), this.#call);
    return this;
  }

  unref() {
    return this;
  }
}

const setTimeout = (call, ms = 1, ...values) => new Timer(Math.max(Math.ceil(ms), 1), () => call(...values));
const clearTimeout = (timer?: Timer) => timer?.cancel();
const now = () => startOfTime + world.scheduler.now + (currentProcess()?.wallOffsetMs ?? 0);
Object.assign(globalThis, {
  setTimeout,
  clearTimeout,
  setImmediate: (call, ...values) => new Timer(0, () => call(...values)),
  clearImmediate: clearTimeout,
  Date: new Proxy(Object.assign(Date, { now }), {
    construct: (target, values) => Reflect.construct(target, values.length > 0 ? values : [now()]),
  }),
});
Object.assign(timers, {
  setImmediate: () => new Promise((resolve) => new Timer(0, () => resolve(undefined))),
});
performance.now = () => world.scheduler.now - (currentProcess()?.startedAt ?? 0) + 1;

const randomBytes = (size: number) => Buffer.alloc(size).map(() => Math.random() * 256) as Buffer;
const randomUUID = () =>
  randomBytes(16)
    .toString('hex')
    .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
Object.assign(crypto, { randomBytes, randomUUID });
for (const name of ['importKey', 'sign', 'verify']) {
  const real = crypto.subtle[name].bind(crypto.subtle);
  crypto.subtle[name] = (...values) => world.scheduler.inOrder(() => real(...values));
}
Object.assign(zlib, {
  gzip: (bytes, ...rest) => rest.pop()(null, zlib.gzipSync(bytes, ...rest)),
});

// A name is its own address, and the network chooses among a Service's hosts.
Object.assign(dns, { lookup: (address, _, done) => done(null, [{ address, family: 4 }]) });
Object.assign(net, { connect: (port, host) => world.network.connect(currentProcess(), host, port, 'tcp') });
Object.assign(tls, {
  connect: ({ host, port }) => world.network.connect(currentProcess(), host, Number(port), 'tls'),
  createSecureContext: () => ({}),
});
for (const type of [net.Socket, tls.TLSSocket]) {
  Object.defineProperty(type, Symbol.hasInstance, {
    value(value) {
      return value instanceof MemorySocket || Function.prototype[Symbol.hasInstance].call(this, value);
    },
  });
}
net.Socket.prototype.connect = () => {
  throw new Error('the simulation has no real sockets');
};

const addresses = new WeakMap<net.Server, { port: number; close(): void }>();
Object.assign(https, {
  // Node.js would check for slow requests in real time.
  createServer: (options, listener) =>
    Object.assign(http.createServer({ ...options, connectionsCheckingInterval: 2 ** 30 }, listener), {
      setSecureContext() {},
    }),
});
Object.assign(net.Server.prototype, {
  listen(this: net.Server, { port }) {
    const process = currentProcess();
    const { listeners } = world.network;
    const address = `${process.host}:${port}`;
    listeners.set(address, { server: this, process });
    const close = () => listeners.get(address)?.server === this && listeners.delete(address);
    addresses.set(this, { port, close });
    process.atDeath.add(close);
    process.input(() => this.emit('listening'));
    return this;
  },
  address(this: net.Server) {
    return addresses.get(this);
  },
  close(this: net.Server) {
    addresses.get(this)?.close();
    return this;
  },
});
// The hub's flags save memory at the cost of time.
Object.assign(v8, { setFlagsFromString() {} });
Error.stackTraceLimit = 3;
syncBuiltinESMExports();

const require = createRequire(import.meta.url);
// undici's own coarse timers share one real timer, which would belong to whichever process came first.
Object.assign(require('undici/lib/util/timers.js'), {
  setFastTimeout: setTimeout,
  clearFastTimeout: clearTimeout,
  clearTimeout,
});
// Requests to an API server skip HTTP, which would be most of a run's cost. Those to a hub do not.
const { Pool } = require('undici');
const { request } = Pool.prototype;
Pool.prototype.request = function (options) {
  const api = world.network.apiServers.get(options.origin.slice('https://'.length));
  return api ? api.request(currentProcess(), options) : request.call(this, options);
};
