import pLimit from 'p-limit';
import { parseAllDocuments } from 'yaml';
import { outputOf } from '../harness/sandbox.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { countOutput } from './count-output.ts';
import { note, race, seconds } from './measure.ts';

const users = 500;

/** `grant --list` over many grants, beside kubectl's fetch of the RBAC that it is worked out from. */
export async function benchGranting(): Promise<void> {
  const fleet = await startFleet({ controlPlane: { controllers: false }, members: [] });
  try {
    const printed = await fleet.fed([
      'grant',
      '--user',
      'USER',
      '--debug',
      '-n',
      'default',
      '--clusters',
      'eu-1',
    ]);
    const objects = parseAllDocuments(outputOf(printed, 'grant')).map((document) => JSON.stringify(document));
    await pLimit(8).map(
      Array.from({ length: users }, (_, index) => `sre-${index}`),
      async (user) => {
        for (const text of objects) {
          const object = JSON.parse(text.replace('USER', user).replaceAll('fed-grant-user', user));
          const scope = object.metadata.namespace ? 'namespaces/default/' : '';
          await fleet.controlPlane.api.post(
            `/apis/${object.apiVersion}/${scope}${object.kind.toLowerCase()}s`,
            object,
          );
        }
      },
    );
    const fetch = ['get', 'clusterroles,roles,clusterrolebindings,rolebindings', '-A', '-o', 'json'];
    const { kubectl, list } = await race(
      {
        kubectl: () => countOutput(fleet, fetch, { marker: '"pods/ephemeralcontainers"', count: users }),
        list: () => countOutput(fleet, ['fed', 'grant', '--list'], { marker: 'User/sre-', count: users }),
      },
      3,
    );
    note('kubectl get of all RBAC', seconds(kubectl), 'the baseline');
    note(
      `grant --list, ${users} grants`,
      seconds(list),
      `${(kubectl / list).toFixed(2)} times as fast as the baseline`,
    );
  } finally {
    await fleet.stop();
  }
}
