/**
 * Peers: the hub's replicas. `Membership` keeps the list of them in Leases, and shards keys over it by rendezvous
 * hashing. `Peers` calls a named service on any replica, and `drain.ts` hands a share over at a stop.
 *
 * All replicas reach the same owner for a key once they have seen the same Leases. Until then two may both claim it, or
 * none, so writes must be conditional, and a call for a key that is moving fails with `Unknown` and may be retried.
 */

import { createServer, type Server } from 'node:https';
import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { WebSocketServer } from 'ws';
import type { Runtime } from '../../../shared/base/runtime.ts';
import type { Stream } from '../../../shared/tunnel/stream.ts';
import { Tunnel, websocketOptions } from '../../../shared/tunnel/tunnel.ts';
import { type PeerCall, peerName, peerPath, peerTimers } from './peer-link.ts';
import type { Peers } from './peers.ts';

/** Creates the listener for other replicas. The agents' requests that they relay are handed to the agents' server. */
export function createPeerServer(peers: Peers, agents: Server, { clock }: Runtime): Server {
  const server = createServer({
    requestCert: true,
    handshakeTimeout: peerTimers.silenceMs,
    keepAliveTimeout: 0,
  });
  const websockets = new WebSocketServer({ ...websocketOptions, noServer: true, clientTracking: false });
  server.prependListener('secureConnection', (socket: TLSSocket) => {
    if (!socket.getPeerX509Certificate()?.checkHost(peerName)) socket.destroy();
  });
  server.on('request', (request, response) => agents.emit('request', request, response));
  server.on('upgrade', (request, socket: Socket, head) => {
    if (request.url !== peerPath) return void agents.emit('upgrade', request, socket, head);
    websockets.handleUpgrade(request, socket, head, (websocket) => {
      const onStream = (call: unknown, stream: Stream): void => void peers.serve(call as PeerCall, stream);
      new Tunnel(websocket, socket, { clock, timers: peerTimers, onStream });
    });
  });
  return server;
}
