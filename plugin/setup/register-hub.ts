import { apiServiceName, apiServicePath, hub } from '../../shared/api/names.ts';
import { FedError } from '../../shared/fed-error.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';
import type { KubeList } from '../../shared/kube/objects.ts';
import { formatSeconds } from '../../shared/time/duration.ts';
import { report } from '../cli/terminal.ts';
import { type Conditioned, type Deployment, judgeInstall, type Pod } from './judge-install.ts';
import { poll } from './poll.ts';
import type { HubManifests } from './render-hub.ts';
import { applyAll, deleteIfPresent, pathOf } from './write-objects.ts';

const removeByHand = `kubectl delete apiservice ${apiServiceName}`;
const interrupts = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/**
 * Applies the APIService and waits for the hub to serve. One that is new is deleted again however the wait
 * fails, because a dead APIService stalls namespace deletion in the whole control plane.
 */
export async function registerHub(
  client: ApiClient,
  manifests: HubManifests,
  timeoutMs: number,
): Promise<void> {
  const isNew = (await client.find(apiServicePath)) === undefined;
  const interrupted = new AbortController();
  const interrupt = (): void => interrupted.abort(new FedError('Cancelled', 'interrupted'));
  for (const name of interrupts) process.on(name, interrupt);
  try {
    // Not cancelled, so that the write cannot land after the delete.
    await applyAll(client, [manifests.apiService]);
    report('Waiting for the hub to serve.');
    await waitForHub(client, manifests, timeoutMs, interrupted.signal);
  } catch (cause) {
    const { code, message } = FedError.from(cause);
    const outcome = isNew
      ? await takeBack(client)
      : `the APIService was there before and stays (to remove it: ${removeByHand})`;
    if (code === 'Cancelled') report(`Interrupted; ${outcome}.`);
    throw new FedError(code, `${message}; ${outcome}; mend the cause and repeat init`, { cause });
  } finally {
    for (const name of interrupts) process.off(name, interrupt);
  }
}

async function waitForHub(
  client: ApiClient,
  manifests: HubManifests,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<void> {
  let problem: string | undefined;
  async function serves(): Promise<true | undefined> {
    const [deployment, pods, apiService] = await Promise.all([
      client.json<Deployment>({ path: pathOf(manifests.deployment), signal }),
      client.json<KubeList<Pod>>({
        path: `/api/v1/namespaces/${hub.namespace}/pods`,
        query: { labelSelector: `app.kubernetes.io/name=${hub.name}` },
        signal,
      }),
      client.json<Conditioned>({ path: apiServicePath, signal }),
    ]);
    problem = judgeInstall(deployment, pods.items, apiService);
    return problem === undefined || undefined;
  }
  if (await poll(serves, timeoutMs, signal)) return;
  throw new FedError(
    'HubDown',
    `the hub did not become Available in ${formatSeconds(timeoutMs)}: ${problem}`,
  );
}

async function takeBack(client: ApiClient): Promise<string> {
  try {
    await deleteIfPresent(client, apiServicePath);
    return 'the APIService was taken back';
  } catch (error) {
    return `the APIService could not be taken back (${FedError.from(error).message}), so run: ${removeByHand}`;
  }
}
