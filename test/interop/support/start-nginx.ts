import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Identity } from '../../harness/authority.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import { startProgram } from './start-program.ts';

export const upgradeHeaders = 'proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;';

export const passTo = (port: number) => `proxy_pass https://127.0.0.1:${port}; proxy_http_version 1.1;`;

interface NginxOptions {
  host: string;
  port: number;
  identity: Identity;
  /** The directives for every path. */
  location: string;
}

/** An nginx that terminates TLS. It is one process, and all its files are in the sandbox. */
export async function startNginx(sandbox: Sandbox, { host, port, identity, location }: NginxOptions) {
  const name = `nginx-${host}-${port}`;
  const accessLog = sandbox.write(`${name}/access.log`, '');
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (use) => `${use}_temp_path ${use};`,
  );
  const configure = (directives: string) =>
    sandbox.write(
      `${name}/nginx.conf`,
      `daemon off; master_process off; pid nginx.pid; error_log stderr;
       events {}
       http {
         ${temporary.join(' ')}
         log_format brief '$status $uri'; access_log ${accessLog} brief;
         server {
           listen ${host}:${port} ssl;
           ssl_certificate ${identity.certFile}; ssl_certificate_key ${identity.keyFile};
           location / { ${directives} }
         }
       }`,
    );
  const args = ['-e', 'stderr', '-p', dirname(accessLog), '-c', configure(location)];
  const daemon = await startProgram(sandbox, { name, command: 'nginx', args }, { host, port });
  return {
    /** One `STATUS PATH` for each request that has ended. */
    requests: () => readFileSync(accessLog, 'utf8').split('\n'),
    /** Cuts the open connections too. */
    async restartWith(directives: string) {
      configure(directives);
      await daemon.restart();
    },
  };
}
