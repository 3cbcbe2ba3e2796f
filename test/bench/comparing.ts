import { appsPath, workload } from '../e2e/support/placements.ts';
import type { Api } from '../harness/create-api.ts';
import { startMetrics } from '../harness/start-metrics.ts';
import { countOutput } from './count-output.ts';
import { formats, memberNames, startReadingFleet } from './reading-fleet.ts';

/** `top` and `diff` on five real members, beside one kubectl for each member, which neither merges nor compares. */
export async function benchComparing(): Promise<void> {
  const { fleet, members, fed, kubectl, compare } = await startReadingFleet();
  const direct = ['--contexts', memberNames.join()];
  try {
    for (const [index, { api, authority }] of members.entries()) {
      await startMetrics(fleet.sandbox, { api: withPodsInMemory(api), authority });
      await api.post(appsPath('shop'), workload(index === 0 ? 2 : 3));
    }
    const top = { ...formats.table, args: ['top', 'pods', '-A', '--sort-by', 'cpu'] };
    await compare(kubectl(top), {
      'top pods -A': [fed(top)],
      'top pods -A --contexts': [fed(top, ...direct)],
    });

    const web = ['deploy/web', '-n', 'shop'];
    const getEach = () =>
      Promise.all(
        memberNames.map((name) =>
          countOutput(fleet, ['get', ...web, '-o', 'yaml', '--context', name], {
            marker: 'image: web',
            count: 1,
          }),
        ),
      );
    const diff = (flags: string[]) => () =>
      countOutput(fleet, ['fed', 'diff', ...web, ...flags], { marker: '.spec.replicas', count: 1, code: 4 });
    await compare(getEach, { 'diff deploy/web': [diff([])], 'diff deploy/web --contexts': [diff(direct)] });
  } finally {
    await fleet.stop();
  }
}

/** metrics-server answers from memory. A stand-in that listed the pods each time would outweigh both contenders. */
function withPodsInMemory(api: Api): Api {
  let pods: ReturnType<Api['request']> | undefined;
  return {
    ...api,
    request: (method, path, ...rest) =>
      path.startsWith('/api/v1/pods')
        ? (pods ??= api.request(method, path))
        : api.request(method, path, ...rest),
  };
}
