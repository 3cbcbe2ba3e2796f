import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { reservePort } from '../../harness/reserve-port.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import type { Balancer } from '../../harness/start-balancer.ts';
import { startProgram } from './start-program.ts';

const host = '127.0.0.1';
const maxTargets = 16;

/** A haproxy that balances TCP connections in turn, with no affinity, and checks that its targets accept them. */
export async function startHaproxy(sandbox: Sandbox): Promise<Balancer> {
  const [port, adminPort] = [await reservePort(sandbox), await reservePort(sandbox)];
  const name = `haproxy-${port}`;
  const config = sandbox.write(
    `${name}.cfg`,
    `global
       stats socket ipv4@${host}:${adminPort} level admin
     listen hubs
       bind ${host}:${port}
       balance roundrobin
       option redispatch 1
       timeout connect 5s
       timeout client 30s
       timeout server 30s
       server-template hub ${maxTargets} ${host}:1 disabled check inter 500ms fall 1 rise 1\n`,
  );
  await startProgram(sandbox, { name, command: 'haproxy', args: ['-db', '-f', config] }, { host, port });

  async function order(command: string) {
    const answer = await text(connect({ host, port: adminPort }).end(`${command}\n`));
    // It answers a change of address, and otherwise only an error.
    if (!/^\s*$|port changed/.test(answer)) throw new Error(`haproxy: ${command}: ${answer}`);
  }
  const targets: number[] = [];
  return {
    port,
    async setTarget(target, isUsed) {
      if (!targets.includes(target))
        await order(`set server hubs/hub${targets.push(target)} addr ${host} port ${target}`);
      await order(`set server hubs/hub${targets.indexOf(target) + 1} state ${isUsed ? 'ready' : 'maint'}`);
    },
  };
}
