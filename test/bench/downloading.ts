import { randomBytes } from 'node:crypto';
import { queryPath } from '../../shared/api/endpoints.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { countOutput } from './count-output.ts';
import { note, race, report } from './measure.ts';

const linkBitsPerSecond = 100e6;
const roundTripMs = 50;
const size = 100e6;
const path = '/api/v1/namespaces/shop/pods/web/log';
const marker = 'the last line\n';

/** A log that does not compress, read by stock kubectl through the tunnel and over a link of the same kind. */
export async function benchDownloading(): Promise<void> {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [{ name: 'eu-1', controllers: false, intercept: true }],
  });
  try {
    const { interceptor, relays } = fleet.member('eu-1');
    const log = randomBytes(size);
    log.write(marker, size - marker.length);
    interceptor.handler = ({ url, response, forward }) =>
      url.pathname === path ? response.end(log) : forward();
    const link = await fleet.startRelay(interceptor.port);
    for (const relay of [link, relays.tunnel]) {
      relay.throttle(linkBitsPerSecond);
      relay.delay(roundTripMs / 2);
    }
    const download =
      (...args: string[]) =>
      () =>
        countOutput(fleet, ['get', '--raw', ...args], { marker, count: 1 });
    const times = await race(
      {
        direct: download(path, '--context', 'eu-1', '--server', link.url),
        tunnel: download(`${queryPath}/clusters/eu-1/proxy${path}`),
      },
      3,
    );
    const rateOf = (ms: number) => (size * 8) / (ms / 1000);
    const figure = (ms: number) => `${(rateOf(ms) / 1e6).toFixed(1)} Mbit/s`;
    const share = rateOf(times.tunnel) / linkBitsPerSecond;
    note('baseline', figure(times.direct), 'kubectl over the link, with no tunnel');
    report(
      `${size / 1e6} MB through the tunnel`,
      figure(times.tunnel),
      `${(share * 100).toFixed(0)}% of the link, target 90%`,
      share >= 0.9,
    );
  } finally {
    await fleet.stop();
  }
}
