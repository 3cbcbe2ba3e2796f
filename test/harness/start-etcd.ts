import { cpSync, rmSync } from 'node:fs';
import { createAuthority } from './authority.ts';
import { type Api, createApi } from './create-api.ts';
import { Daemon } from './daemon.ts';
import { reservePort } from './reserve-port.ts';
import type { Sandbox } from './sandbox.ts';

export interface Etcd {
  process: Daemon;
  /** Its JSON gateway. */
  api: Api;
  /** The flags with which an API server reaches it. */
  clientFlags: string[];
  /** Saves its data of this moment. The result starts another etcd from that, with the same keys and revisions. */
  snapshot(): () => Promise<Etcd>;
  /** Saves its data of this moment. The result kills this etcd, and starts it again from that data. */
  backUp(): () => Promise<void>;
}

let snapshots = 0;

/** One etcd for all clusters of a sandbox. It wants a client certificate, so other users of the machine stay out. */
export async function startEtcd(sandbox: Sandbox, binary: string, name = 'etcd'): Promise<Etcd> {
  const dataDir = sandbox.path(`${name}-data`);
  const authority = await createAuthority(sandbox, name);
  const { cert, key, certFile, keyFile } = await authority.issue('etcd');
  const url = `https://127.0.0.1:${await reservePort(sandbox)}`;
  const peerUrl = `https://127.0.0.1:${await reservePort(sandbox)}`;
  const api = createApi(sandbox, url, { ca: authority.cert, cert, key });
  const etcd = new Daemon(sandbox, {
    name,
    command: binary,
    args: [
      `--data-dir=${dataDir}`,
      '--unsafe-no-fsync',
      `--listen-client-urls=${url}`,
      `--advertise-client-urls=${url}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      // A lone member waits out an election before it serves.
      '--heartbeat-interval=10',
      '--election-timeout=100',
      ...['', 'peer-'].flatMap((side) => [
        `--${side}cert-file=${certFile}`,
        `--${side}key-file=${keyFile}`,
        `--${side}trusted-ca-file=${authority.certFile}`,
        `--${side}client-cert-auth`,
      ]),
    ],
    // etcd 3.4 otherwise refuses to start on Arm.
    env: process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {},
    ready: () => api.get('/health'),
  });
  await etcd.start();

  /** Returns the name of the copy. */
  function copyData(): string {
    const copy = `etcd-${++snapshots}`;
    // The files of a paused etcd are what a crash would leave, and it starts from those.
    etcd.signal('SIGSTOP');
    try {
      cpSync(`${dataDir}/member`, `${sandbox.path(`${copy}-data`)}/member`, {
        recursive: true,
        filter: (path) => !path.endsWith('.tmp'),
      });
    } finally {
      etcd.signal('SIGCONT');
    }
    return copy;
  }

  return {
    process: etcd,
    api,
    clientFlags: [
      `--etcd-servers=${url}`,
      `--etcd-cafile=${authority.certFile}`,
      `--etcd-certfile=${certFile}`,
      `--etcd-keyfile=${keyFile}`,
    ],
    snapshot() {
      const copy = copyData();
      return () => startEtcd(sandbox, binary, copy);
    },
    backUp() {
      const copy = copyData();
      return async () => {
        await etcd.stop('SIGKILL');
        rmSync(dataDir, { recursive: true });
        cpSync(sandbox.path(`${copy}-data`), dataDir, { recursive: true });
        await etcd.start();
      };
    },
  };
}
