import { workload } from '../e2e/support/placements.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { note, race, seconds } from './measure.ts';

const names = ['m1', 'm2', 'm3'];

/** Every third object is a Deployment, and each differs from its last version. */
function chart(prefix: string, count: number, version: number): string {
  const objects = Array.from({ length: count }, (_, index) => {
    const name = `${prefix}-${count}-${index}`;
    if (index % 3 === 0) return workload(version, { name });
    return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { version: `${version}` } };
  });
  return objects.map((object) => JSON.stringify(object)).join('\n');
}

/** A command ends once every member has the new version. */
export async function benchApplying(): Promise<void> {
  const joinFlags = ['--edit-namespaces', 'default'];
  const members = names.map((name) => ({ name, controllers: false, joinFlags }));
  const fleet = await startFleet({ controlPlane: { controllers: false }, members });
  let version = 0;
  try {
    for (const count of [3, 200]) {
      const fed = async (...flags: string[]) =>
        outputOf(
          await fleet.fed(['apply', '-f', '-', ...flags], { stdin: chart('fed', count, ++version) }),
          'apply',
        );
      const kubectl = () => {
        const stdin = chart('plain', count, ++version);
        const args = ['apply', '--server-side', '-f', '-'];
        return Promise.all(
          names.map(async (name) => outputOf(await fleet.member(name).kubectl(args, { stdin }), 'apply')),
        );
      };
      const times = await race(
        { kubectl, checked: () => fed(), unchecked: () => fed('--validate=false') },
        3,
      );
      const beside = (ms: number) =>
        `${(times.kubectl / ms).toFixed(2)} times as fast as parallel kubectl's ${seconds(times.kubectl)}`;
      note(`apply of ${count} objects`, seconds(times.checked), beside(times.checked));
      note(`apply of ${count} objects, --validate=false`, seconds(times.unchecked), beside(times.unchecked));
    }
  } finally {
    await fleet.stop();
  }
}
