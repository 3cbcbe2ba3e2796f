import { startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { countOutput } from './count-output.ts';
import { note, race, seconds } from './measure.ts';

const eventsEach = 200;
const rounds = 5;

/** `describe` and `events` on real members, beside one kubectl for each member, all in parallel. */
export async function benchDescribing(clusters = 5): Promise<void> {
  const names = Array.from({ length: clusters }, (_, index) => `eu-${index + 1}`);
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: false })),
  });

  const commands = {
    describe: { args: ['describe', 'pod', 'web-0', '-n', 'shop'], marker: 'QoS Class:', each: 1 },
    events: { args: ['events', '-n', 'shop'], marker: 'Pod/web-1', each: eventsEach },
  };
  const fed = ({ args, marker, each }: typeof commands.events, code = 0) =>
    countOutput(fleet, ['fed', ...args], { marker, count: each * clusters, code });

  async function compare(state: string, code: number): Promise<void> {
    for (const [what, command] of Object.entries(commands)) {
      const { args, marker, each: count } = command;
      const kubectl = (name: string) => countOutput(fleet, [...args, '--context', name], { marker, count });
      const { ours, theirs } = await race(
        { ours: () => fed(command, code), theirs: () => Promise.all(names.map(kubectl)) },
        rounds,
      );
      const beside = `${(ours / theirs).toFixed(2)} of the time of one kubectl for each member (${seconds(theirs)})`;
      note(`${what}, ${state}`, seconds(ours), beside);
    }
  }

  try {
    const involvedObject = { apiVersion: 'v1', kind: 'Pod', namespace: 'shop', name: 'web-1' };
    for (const { api, createPods } of fleet.members.values()) {
      await createPods({ namespace: 'shop', count: 2 });
      for (let index = 0; index < eventsEach; index++) {
        const event = { metadata: { name: `event-${index}` }, type: 'Warning', involvedObject };
        await api.post('/api/v1/namespaces/shop/events', event);
      }
    }
    await compare('all clusters up', 0);
    fleet.member('eu-1').relays.tunnel.refuse();
    await fleet.waitForState('eu-1', 'TunnelDown');
    await waitFor(() => fed(commands.events, 3), { until: () => true });
    await compare('one cluster down', 3);
  } finally {
    await fleet.stop();
  }
}
