import { Pool } from 'undici';
import { queryPath } from '../../shared/api/endpoints.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { note, race, seconds } from './measure.ts';

const count = 2000;

/** A list of pods in the fleet context with linked objects, as k9s gets it, beside the same list without links. */
export async function benchLinking(): Promise<void> {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [{ name: 'eu-1', controllers: false }],
  });
  const { url, authority, tokens } = fleet.controlPlane;
  const pool = new Pool(url, { connect: { ca: authority.cert } });
  const listAs = (program: string, marker: string) => async () => {
    const { body } = await pool.request({
      method: 'GET',
      path: `${queryPath}/fleets/all/proxy/api/v1/pods`,
      headers: { authorization: `Bearer ${tokens.admin}`, 'user-agent': program },
    });
    const found = (await body.text()).match(new RegExp(marker, 'g'))?.length;
    if (found !== count) throw new Error(`${program} got ${found} of ${count} pods`);
  };
  try {
    await fleet.member('eu-1').createPods({ count, namespace: 'shop' });
    const { linked, plain } = await race(
      {
        linked: listAs('k9s', String.raw`"nodeName":"node-\d+_eu-1"`),
        plain: listAs('bench', String.raw`"nodeName":"node-\d+"`),
      },
      5,
    );
    const beside = `${(linked / plain).toFixed(2)} of the time without links (${seconds(plain)})`;
    note(`${count} linked pods`, seconds(linked), beside);
  } finally {
    await pool.destroy();
    await fleet.stop();
  }
}
