import { mkdtempSync } from 'node:fs';
import { dirname } from 'node:path';
import { Daemon } from '../../harness/daemon.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import type { Cluster } from '../../harness/start-cluster.ts';

const mountAccount = new URL('mount-account.js', import.meta.url).href;

/**
 * Does a kubelet's part for the workload at `path`: runs its container's command, arguments and environment as
 * its ServiceAccount, and waits for its probes. `fields` is the downward API, and `status.podIP` must be loopback.
 */
export async function runWorkload(
  sandbox: Sandbox,
  cluster: Cluster,
  path: string,
  fields: Record<string, string>,
) {
  const { metadata, spec } = await cluster.api.get(path);
  const { serviceAccountName, containers } = spec.template.spec;
  const [{ command, args, env, volumeMounts = [], ports, startupProbe, readinessProbe, livenessProbe }] =
    containers;
  // Each mount is an emptyDir, for which a new folder stands in.
  const mounts = new Map(
    volumeMounts.map(({ name, mountPath }) => [mountPath, mkdtempSync(sandbox.path(name))]),
  );
  const variables = Object.fromEntries(
    env.map(({ name, value, valueFrom }) => [
      name,
      mounts.get(value) ?? value ?? fields[valueFrom.fieldRef.fieldPath],
    ]),
  );
  const [program, ...rest] = [...command, ...args].map((word) =>
    word.replaceAll(/\$\((\w+)\)/g, (whole, name) => variables[name] ?? whole),
  );
  const portOf = (name: string): number => ports.find((port) => port.name === name).containerPort;
  const passes = async ({ httpGet }) =>
    (await fetch(`http://${fields['status.podIP']}:${portOf(httpGet.port)}${httpGet.path}`)).ok;
  const probes = [startupProbe, readinessProbe, livenessProbe].filter(Boolean);
  const { tokenFile } = await cluster.serviceAccountKubeconfig(metadata.namespace, serviceAccountName);
  const daemon = new Daemon(sandbox, {
    name: `pod-${metadata.name}`,
    command: program,
    args: rest,
    env: {
      ...variables,
      KUBERNETES_SERVICE_HOST: 'localhost',
      KUBERNETES_SERVICE_PORT: `${cluster.port}`,
      ACCOUNT_DIR: dirname(tokenFile),
      NODE_OPTIONS: `${variables.NODE_OPTIONS ?? ''} --import=${mountAccount}`,
    },
    ready: async () => (await Promise.all(probes.map(passes))).every(Boolean),
  });
  await daemon.start();
  return Object.assign(daemon, { portOf });
}
