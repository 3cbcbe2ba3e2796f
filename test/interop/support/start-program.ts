import { once } from 'node:events';
import { connect } from 'node:net';
import { delimiter } from 'node:path';
import { Daemon, type DaemonSpec } from '../../harness/daemon.ts';
import type { Sandbox } from '../../harness/sandbox.ts';

/** Runs a server in the foreground, and waits until it accepts connections. */
export async function startProgram(
  sandbox: Sandbox,
  spec: DaemonSpec,
  address: { host: string; port: number },
) {
  const daemon = new Daemon(sandbox, {
    ...spec,
    // Only root has this folder on the PATH.
    env: { PATH: [sandbox.env.PATH, '/usr/sbin'].join(delimiter), ...spec.env },
    async ready() {
      const socket = connect(address);
      await once(socket, 'connect');
      return socket.destroy();
    },
  });
  await daemon.start();
  return daemon;
}
