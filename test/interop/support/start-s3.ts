import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Identity } from '../../harness/authority.ts';
import { reservePort } from '../../harness/reserve-port.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import { pathWith } from './cached-program.ts';
import { startProgram } from './start-program.ts';

const host = '127.0.0.1';
export const s3Keys = [
  { accessKeyId: 'first-id', secretAccessKey: 'first-secret' },
  { accessKeyId: 'second-id', secretAccessKey: 'second-secret' },
] as const;

/** rclone as an S3 server with the one bucket `fleet`, whose objects are the files below `folder`. */
export async function startS3(sandbox: Sandbox, { certFile, keyFile }: Identity) {
  const port = await reservePort(sandbox);
  const root = sandbox.path(`s3-${port}`);
  const folder = join(root, 'fleet');
  mkdirSync(folder, { recursive: true });
  const args = [
    'serve',
    's3',
    root,
    `--addr=${host}:${port}`,
    `--cert=${certFile}`,
    `--key=${keyFile}`,
    '--config=',
    `--cache-dir=${root}-cache`,
    ...s3Keys.map(({ accessKeyId, secretAccessKey }) => `--auth-key=${accessKeyId},${secretAccessKey}`),
  ];
  const env = { PATH: pathWith(sandbox, 'rclone') };
  await startProgram(sandbox, { name: `rclone-${port}`, command: 'rclone', args, env }, { host, port });
  return { port, folder };
}
