/**
 * Peers: the hub's replicas. `Membership` keeps the list of them in Leases, and shards keys over it by rendezvous
 * hashing. `Peers` calls a named service on any replica, `Gossip` gives each a copy of what the others publish, and
 * `drain.ts` hands over at a stop.
 *
 * All replicas reach the same owner for a key once they have seen the same Leases. Until then two may both claim it, or
 * none, so writes must be conditional. A call to a replica that cannot be reached fails with `Unknown`.
 */

import { createServer, type Server } from 'node:https';
import { type AddressInfo, isIPv6, type Socket } from 'node:net';
import { hostname } from 'node:os';
import type { TLSSocket } from 'node:tls';
import { WebSocketServer } from 'ws';
import { type Address, listen } from '../../../shared/base/listen.ts';
import type { Stream } from '../../../shared/tunnel/stream.ts';
import { Tunnel, websocketOptions } from '../../../shared/tunnel/tunnel.ts';
import type { Membership } from './membership.ts';
import { type PeerCall, peerName, peerPath, peerTimers, peerTunnelOptions } from './peer-link.ts';
import type { Peers } from './peers.ts';

export { prepareDrain } from './drain.ts';
export { Gossip, type Topic } from './gossip.ts';
export { Membership } from './membership.ts';
export { type PeerLink, peerName, type PeerRecord } from './peer-link.ts';
export { firstRecord, peerCallMs, Peers } from './peers.ts';
export { describeSelf, listReplicas, longestDrainMs, type Replica, steadyMs } from './replica.ts';

/** Creates the listener for other replicas. */
export function createPeerServer(peers: Peers): Server {
  const server = createServer({ requestCert: true, handshakeTimeout: peerTimers.silenceMs });
  const websockets = new WebSocketServer({
    ...websocketOptions,
    noServer: true,
    clientTracking: false,
    path: peerPath,
  });
  server.prependListener('secureConnection', (socket: TLSSocket) => {
    if (!socket.getPeerX509Certificate()?.checkHost(peerName)) socket.destroy();
  });
  server.on('request', (_, response) => response.writeHead(503, { connection: 'close' }).end());
  server.on('upgrade', (request, socket: Socket, head) => {
    websockets.handleUpgrade(request, socket, head, (websocket) => {
      const onStream = (call: unknown, stream: Stream): void => void peers.serve(call as PeerCall, stream);
      new Tunnel(websocket, socket, { ...peers.clocks, ...peerTunnelOptions, onStream });
    });
  });
  return server;
}

/** Listens, and sets the address for our Lease. A listener on every interface is reached by the host's name. */
export async function listenForPeers(
  server: Server,
  address: Address,
  membership: Membership,
  signal: AbortSignal,
): Promise<void> {
  await listen(server, address, signal);
  const { host = '::' } = address;
  const name = host === '::' || host === '0.0.0.0' ? hostname() : host;
  const { port } = server.address() as AddressInfo;
  membership.self = { ...membership.self, address: `${isIPv6(name) ? `[${name}]` : name}:${port}` };
}
