import type { Server, TLSSocket } from 'node:tls';
import type { Runtime } from '../../../../shared/base/runtime.ts';

/** The aggregator retries several times a second for as long as the fault lasts, so each reason is logged this rarely. */
export const handshakeLogEveryMs = 300_000;

/** A refused client sees only a closed connection, so the hub's log is the one place that can say why. */
export function logFailedHandshakes(server: Server, { clock, log }: Pick<Runtime, 'clock' | 'log'>): void {
  const reasons = new Map<string, { nextAt: number; suppressed: number }>();
  server.on('tlsClientError', (error: NodeJS.ErrnoException, socket: TLSSocket) => {
    // Node.js reports a certificate that it refused as a reset, and leaves the cause on the socket.
    const reason = String(socket.authorizationError ?? error.code);
    // A health check connects and leaves.
    if (reason === 'ECONNRESET') return;
    // This client has refused the hub, and says why itself. An API server does so until it has loaded the `caBundle`.
    if (/ALERT_(BAD_CERTIFICATE|UNKNOWN_CA)$/.test(reason)) return;
    const last = reasons.get(reason);
    if (last && clock.now() < last.nextAt) {
      last.suppressed++;
      return;
    }
    reasons.set(reason, { nextAt: clock.now() + handshakeLogEveryMs, suppressed: 0 });
    log.warn(
      { reason, repeats: last?.suppressed },
      `a TLS handshake on the API port failed (${reason}); if the APIService is not Available, check that the API server's --requestheader-client-ca-file signed its --proxy-client-cert-file`,
    );
  });
}
