import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { createServer } from 'node:https';
import type { Duplex } from 'node:stream';
import { acceptSpdy } from './accept-spdy.ts';
import type { Authority } from './authority.ts';
import { ContainerLog } from './container-log.ts';
import type { Api } from './create-api.ts';
import { serveExec, servePortForward } from './kubelet-streams.ts';
import { reservePort } from './reserve-port.ts';
import type { Sandbox } from './sandbox.ts';

export interface KubeletPodOptions {
  name: string;
  /** Created if it is not there. */
  namespace?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  containers?: string[];
  /** From a port of the pod to the loopback port on which the test listens. */
  ports?: Record<number, number>;
}

export type Kubelet = Awaited<ReturnType<typeof startKubelet>>;

const nodeName = 'stand-in';

/** A stand-in for a kubelet, with its Node. It serves logs, exec, attach and port-forward to the API server. */
export async function startKubelet(sandbox: Sandbox, cluster: string, api: Api, authority: Authority) {
  const pods = new Map<
    string,
    { dir: string; ports: Record<number, number>; logs: Map<string, ContainerLog> }
  >();
  const route = (target = '') => {
    const { pathname, searchParams: query } = new URL(target, 'https://127.0.0.1');
    const [, verb, namespace, name, container = ''] = pathname.split('/');
    return { verb, pod: pods.get(`${namespace}/${name}`), container, query };
  };

  const { cert, key } = await authority.issue('kubelet');
  // It runs commands, so it asks for a certificate of the cluster's.
  const server = createServer({ cert, key, ca: authority.cert, requestCert: true }, (request, response) => {
    const { verb, pod, container, query } = route(request.url);
    const log = verb === 'containerLogs' ? pod?.logs.get(container) : undefined;
    if (log) log.serve(query, response);
    else response.writeHead(404).end('the stand-in kubelet has no such container');
  });
  server.on('upgrade', (request, socket, head) => {
    const { verb, pod, query } = route(request.url);
    if (!pod || !['exec', 'attach', 'portForward'].includes(verb!))
      return void socket.end('HTTP/1.1 404 Not Found\r\n\r\n');
    if (verb === 'attach') for (const word of ['sh', 'main']) query.append('command', word);
    const protocol = verb === 'portForward' ? 'portforward.k8s.io' : 'v4.channel.k8s.io';
    const headers = `Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: ${protocol}`;
    socket.write(`HTTP/1.1 101 Switching Protocols\r\n${headers}\r\n\r\n`);
    socket.unshift(head);
    acceptSpdy(
      socket,
      verb === 'portForward' ? servePortForward(pod.ports) : serveExec(sandbox, pod.dir, query, socket),
    );
  });
  const sockets = new Set<Duplex>();
  server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  const port = await reservePort(sandbox);
  await once(server.listen(port, '127.0.0.1'), 'listening');
  sandbox.defer(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });

  await api.post('/api/v1/nodes', {
    metadata: { name: nodeName },
    status: {
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: port } },
    },
  });

  /** Serves the logs, exec and port-forward of a pod that is bound to this node. */
  function serve({ name, namespace = 'default', containers = ['app'], ports = {} }: KubeletPodOptions) {
    const dir = sandbox.path(`${cluster}/pods/${namespace}/${name}`);
    mkdirSync(dir, { recursive: true });
    const logs = new Map(containers.map((container) => [container, new ContainerLog()]));
    pods.set(`${namespace}/${name}`, { dir, ports, logs });
    return { dir, logs };
  }

  return {
    nodeName,
    serve,

    /** Creates a running pod on this node. */
    async runPod(options: KubeletPodOptions) {
      const { name, namespace = 'default', labels, annotations, containers = ['app'] } = options;
      const { dir, logs } = serve(options);

      const created = await api.request('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
      if (created.status !== 201 && created.status !== 409) throw new Error(created.body.message);
      const path = `/api/v1/namespaces/${namespace}/pods`;
      const specs = containers.map((container) => ({ name: container, image: 'registry.example/app:1' }));
      await api.post(path, {
        metadata: { name, labels, annotations },
        spec: { nodeName, terminationGracePeriodSeconds: 0, containers: specs },
      });
      let restartCount = 0;
      const setStatus = (phase: string, state: object) => {
        const common = { imageID: '', ready: phase === 'Running', restartCount, state };
        const containerStatuses = specs.map((spec) => ({ ...spec, ...common }));
        const conditions = [{ type: 'Ready', status: common.ready ? 'True' : 'False' }];
        return api.patch(`${path}/${name}/status`, { status: { phase, containerStatuses, conditions } });
      };
      await setStatus('Running', { running: {} });

      return {
        /** Where its commands run. `attach` runs the shell script `main` there. */
        dir,
        log: (container = containers[0]!) => logs.get(container)!,
        /** Its containers start again, with empty logs. */
        async restart() {
          restartCount++;
          for (const log of logs.values()) log.restart();
          await setStatus('Running', { running: {} });
        },
        /** Its containers exit for good. */
        async finish() {
          for (const log of logs.values()) log.stop();
          await setStatus('Succeeded', { terminated: { exitCode: 0 } });
        },
        async delete() {
          for (const log of logs.values()) log.stop();
          await api.delete(`${path}/${name}`);
        },
      };
    },
  };
}
