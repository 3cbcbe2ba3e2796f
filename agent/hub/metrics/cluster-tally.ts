import type { Socket } from 'node:net';
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';

type Counted = Pick<Socket, 'bytesRead' | 'bytesWritten'>;

/** What has happened to one cluster since this hub learnt of it. */
export class ClusterTally {
  tunnelsOpened = 0;
  readonly answers: Record<ClusterCoverage['state'], number> = { fresh: 0, stale: 0, missing: 0 };
  readonly #sockets = new Set<Counted>();
  readonly #closed = { bytesRead: 0, bytesWritten: 0 };

  addTunnel(socket: Counted, closed: AbortSignal): void {
    this.tunnelsOpened++;
    this.#sockets.add(socket);
    closed.addEventListener('abort', () => {
      this.#sockets.delete(socket);
      this.#closed.bytesRead += socket.bytesRead;
      this.#closed.bytesWritten += socket.bytesWritten;
    });
  }

  bytes(direction: keyof Counted): number {
    return [...this.#sockets].reduce((total, socket) => total + socket[direction], this.#closed[direction]);
  }
}
