import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer, request } from 'node:https';
import { type AddressInfo, connect, type Server } from 'node:net';
import { rootCauses } from '../../../shared/diagnose/diagnosis.ts';
import { createAuthority } from '../../harness/authority.ts';
import type { Member } from '../../harness/create-member.ts';
import { type Fleet, startFleet } from '../../harness/start-fleet.ts';
import { waitFor } from '../../harness/wait-for.ts';

export const proxyPassword = 'hunter2-s3cret';
export const preload = (file: string) => `--import=${new URL(file, import.meta.url).href}`;

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** A fleet whose members also trust an ingress, and the things that may stand between an agent and the hub. */
export async function startRig(names: string[], joinFlags: string[] = []) {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: false, intercept: true, joinFlags })),
  });
  async function listen(server: Server): Promise<number> {
    const sockets = new Set<{ destroy(): void }>();
    server.on('connection', (socket) => sockets.add(socket));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    fleet.sandbox.defer(() => {
      server.close();
      for (const socket of sockets) socket.destroy();
    });
    return (server.address() as AddressInfo).port;
  }

  const { data } = await fleet.controlPlane.api.get('/api/v1/namespaces/fed-system/configmaps/fed-hub-ca');
  const ingressCA = await createAuthority(fleet.sandbox, 'ingress');
  const stripping = createServer(await ingressCA.issue('ingress'), (incoming, response) => {
    const { upgrade: _upgrade, connection: _connection, ...headers } = incoming.headers;
    const target = `https://localhost:${fleet.hub.agentPort}${incoming.url}`;
    const upstream = request(target, { method: incoming.method, headers, ca: data['ca.crt'], agent: false });
    upstream.on('error', () => response.destroy());
    upstream.on('response', (answer) => answer.pipe(response.writeHead(answer.statusCode!, answer.headers)));
    incoming.pipe(upstream);
  });
  const untrusted = createServer(
    await (await createAuthority(fleet.sandbox, 'untrusted')).issue('untrusted'),
  );
  const proxy = createHttpServer().on('connect', ({ url, headers }, client) => {
    client.on('error', () => client.destroy());
    if (headers['proxy-authorization'] !== `Basic ${btoa(`fed:${proxyPassword}`)}`)
      return void client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    const upstream = connect(Number(url!.split(':').at(-1)), '127.0.0.1', () => {
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      client.pipe(upstream).pipe(client);
    });
    upstream.on('error', () => client.destroy());
    client.on('close', () => upstream.destroy());
  });
  const ports = {
    stripping: await listen(stripping),
    untrusted: await listen(untrusted),
    proxy: await listen(proxy),
  };
  return { fleet, ports, ingressCA: ingressCA.cert };
}

/** Runs `kubectl fed diagnose`, or `fed-agent diagnose` as in the member's pod. */
export async function diagnose(fleet: Fleet, member: Member, inPod = false) {
  const result = await (inPod
    ? fleet.sandbox.run('fed-agent', [
        'diagnose',
        `--kubeconfig=${member.agent.kubeconfig.path}`,
        '-o',
        'json',
      ])
    : fleet.fed(['diagnose', member.name, '-o', 'json']));
  if (!result.stdout) throw new Error(`diagnose exited with ${result.code}: ${result.stderr}`);
  const [{ checks }] = JSON.parse(result.stdout).clusters;
  const causes = rootCauses(checks);
  const verdicts = causes.map(({ status, hop, id, reason }) => `${status} ${hop} ${id} ${reason}`);
  return { ...result, checks, causes, verdicts };
}

type Undo = () => Promise<unknown>;

export interface Fault {
  name: string;
  /** The first root cause: status, hop, check and reason. */
  verdict: string;
  /** It cuts off tunnel and heartbeat alike, so only `fed-agent diagnose` can see its cause. */
  inPod?: boolean;
  /** Resolves once the fault holds, with what `heal` does not undo. */
  inject: (member: Member, rig: Rig) => Promise<Undo | void> | void;
}

const agentObject = (kind: string, name: string) => `/api/v1/namespaces/fed-agent/${kind}/${name}`;

async function changeData(
  { api }: Member,
  path: string,
  change: (data: Record<string, string>) => object,
): Promise<Undo> {
  const before = await api.get(path);
  const write = (data: object) =>
    api.put(path, { ...before, metadata: { ...before.metadata, resourceVersion: undefined }, data });
  await write({ ...before.data, ...change(before.data) });
  return () => write(before.data);
}

export async function useProxy(member: Member, { ports }: Rig, password: string): Promise<Undo> {
  const secret = { metadata: { name: 'fed-agent-proxy' }, stringData: { username: 'fed', password } };
  await member.api.post('/api/v1/namespaces/fed-agent/secrets', secret);
  const httpsProxy = `http://127.0.0.1:${ports.proxy}`;
  const undo = await changeData(member, agentObject('configmaps', 'fed-agent'), () => ({ httpsProxy }));
  return () => undo().then(() => member.api.delete(agentObject('secrets', 'fed-agent-proxy')));
}

function divert({ relays: { tunnel } }: Member, port: number): Undo {
  const { target } = tunnel;
  tunnel.target = port;
  tunnel.cut();
  return async () => (tunnel.target = target);
}

/** Resolves once the hub has forgotten the old agent, and knows the new one. */
async function restartAgent(
  member: Member,
  { fleet }: Rig,
  options: Parameters<Member['agent']['start']>[0],
) {
  await member.agent.stop();
  await fleet.waitForState(member.name, 'Offline');
  await member.agent.start(options);
  await waitFor(async () => (await fleet.clusterState(member.name))?.state !== 'Offline');
  return () => member.agent.restart();
}

function answerReads({ interceptor }: Member, status: number, reason: string): void {
  interceptor.handler = ({ url, fail, forward }) =>
    url.pathname.includes('/namespaces/fed-agent/') ? forward() : fail(status, reason);
}

/** The slowest come first, and those that restart an agent leave its member with a second link for a while. */
export const faults: Fault[] = [
  {
    name: 'tunnel black-holed',
    verdict: 'fail tunnel dial-tls Timeout',
    inject: ({ relays }) => relays.tunnel.blackHole(),
  },
  {
    name: 'connection refused',
    verdict: 'fail tunnel dial-tcp ConnectionRefused',
    inject: ({ relays }) => relays.tunnel.refuse(),
  },
  {
    name: 'untrusted CA',
    verdict: 'fail tunnel dial-tls UntrustedCertificate',
    inject: async (member, { ports }) => divert(member, ports.untrusted),
  },
  {
    name: 'Upgrade stripped',
    verdict: 'fail tunnel dial-upgrade UpgradeRefused',
    async inject(member, { fleet, ports, ingressCA }) {
      await changeData(member, agentObject('configmaps', 'fed-agent'), (data) => ({
        'ca.crt': `${data['ca.crt']}\n${ingressCA}`,
      }));
      const undo = divert(member, ports.stripping);
      await fleet.waitForState(member.name, 'TunnelDown', { reason: 'UpgradeRefused' });
      return undo;
    },
  },
  {
    name: 'member answers 403',
    verdict: 'fail api-server api-read Forbidden',
    inject: (member) => answerReads(member, 403, 'Forbidden'),
  },
  {
    name: 'member answers 503',
    verdict: 'fail api-server api-read Unavailable',
    inject: (member) => answerReads(member, 503, 'ServiceUnavailable'),
  },
  {
    name: 'watches hang',
    verdict: 'fail api-server api-watch Timeout',
    inject({ interceptor }) {
      interceptor.handler = ({ url, forward }) => url.searchParams.has('watch') || forward();
    },
  },
  {
    name: 'new connections refused',
    verdict: 'fail tunnel new-connection NewConnectionsBlocked',
    inject: ({ relays }) => relays.tunnel.blockNew('refuse'),
  },
  {
    name: 'heartbeat refused',
    verdict: 'fail heartbeat heartbeat ConnectionRefused',
    async inject({ name, relays }, { fleet }) {
      relays.heartbeat.refuse();
      await fleet.waitForState(name, 'Degraded');
    },
  },
  {
    name: 'key rejected',
    verdict: 'fail agent dial-auth KeyRejected',
    inPod: true,
    inject(member) {
      const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
      const pem = privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
      return changeData(member, agentObject('secrets', 'fed-agent-key'), () => ({ 'key.pem': btoa(pem) }));
    },
  },
  {
    name: 'proxy answers 407',
    verdict: 'fail tunnel dial-proxy ProxyRefused',
    inPod: true,
    inject: (member, rig) => useProxy(member, rig, `${proxyPassword}-old`),
  },
  {
    name: 'unknown host',
    verdict: 'fail tunnel dial-dns UnknownHost',
    inject: (member, rig) =>
      restartAgent(member, rig, {
        env: { FED_TUNNEL_URL: 'https://hub.invalid' },
        nodeOptions: [preload('unknown-hosts.js')],
      }),
  },
  {
    name: 'clock ten minutes behind',
    verdict: 'warn agent clock ClockSkew',
    async inject(member, rig) {
      const options = { env: { CLOCK_SKEW_MS: '-600000' }, nodeOptions: [preload('skewed-clock.js')] };
      const undo = await restartAgent(member, rig, options);
      await rig.fleet.waitForState(member.name, 'Ready');
      return undo;
    },
  },
];
