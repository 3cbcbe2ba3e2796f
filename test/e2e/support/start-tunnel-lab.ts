import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo, Server, Socket } from 'node:net';
import { WebSocketServer } from 'ws';
import { dial } from '../../../agent/member/connection/dial.ts';
import { defaultIntervalMs } from '../../../shared/api/settings.ts';
import { systemClock } from '../../../shared/base/runtime.ts';
import { protocols } from '../../../shared/tunnel/frame.ts';
import { timersFor } from '../../../shared/tunnel/timers.ts';
import { Tunnel, type TunnelOptions, websocketOptions } from '../../../shared/tunnel/tunnel.ts';
import { createAuthority } from '../../harness/authority.ts';
import { Relay } from '../../harness/relay.ts';
import { Sandbox } from '../../harness/sandbox.ts';

export type TunnelLab = Awaited<ReturnType<typeof startTunnelLab>>;

/** Both ends of tunnels in this process, with TLS and a relay between them. */
export async function startTunnelLab() {
  const sandbox = new Sandbox();
  const authority = await createAuthority(sandbox, 'hub');
  const { cert, key } = await authority.issue('hub');
  const timers = timersFor(defaultIntervalMs);
  /** What the lab's servers have accepted and not yet seen close. */
  const sockets = new Set<Socket>();
  sandbox.defer(() => sockets.forEach((socket) => socket.destroy()));

  async function listen(server: Server): Promise<number> {
    server.on('connection', (socket: Socket) => {
      sockets.add(socket.on('error', () => socket.destroy()).on('close', () => sockets.delete(socket)));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    sandbox.defer(() => server.close());
    return (server.address() as AddressInfo).port;
  }

  function dialPort(port: number, tunnel: Partial<TunnelOptions>, proxyUrl?: URL): Promise<Tunnel> {
    const url = new URL(`https://127.0.0.1:${port}`);
    const dialer = {
      route: () => ({ hubUrl: url, tunnelUrl: url, ca: authority.cert, proxyUrl }),
      identity: { authorization: async () => 'Bearer test', observeHubTime() {} },
      clock: tunnel.clock ?? systemClock,
      deadlines: tunnel.clock ?? systemClock,
      timers,
      signal: sandbox.signal,
    };
    return dial(dialer, '/', { timeoutMs: timers.dialTimeoutMs, ...tunnel });
  }

  const server = createServer({ cert, key });
  const websockets = new WebSocketServer({ server, ...websocketOptions });
  const relay = await Relay.start(sandbox, await listen(server));

  /** One at a time. `websocket` is the hub's, for frames that a tunnel would not send. */
  async function connect(agentOptions: Partial<TunnelOptions>) {
    const accepted = once(websockets, 'connection').then(([websocket, { socket }]) => {
      const hub = new Tunnel(websocket, socket, { clock: systemClock, timers });
      hub.send({ type: 'hello', stream: 0, value: { protocol: protocols.max } });
      return { hub, websocket };
    });
    const [agent, hubEnd] = await Promise.all([dialPort(relay.port, agentOptions), accepted]);
    return { agent, ...hubEnd };
  }

  return {
    sandbox,
    ca: authority.cert,
    tls: { cert, key },
    timers,
    sockets,
    relay,
    listen,
    dialPort,
    connect,
  };
}
