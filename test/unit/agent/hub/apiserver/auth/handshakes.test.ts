import { once } from 'node:events';
import { createServer, get } from 'node:https';
import { connect } from 'node:net';
import { Duplex } from 'node:stream';
import { connect as connectTls } from 'node:tls';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import {
  handshakeLogEveryMs,
  logFailedHandshakes,
} from '../../../../../../agent/hub/apiserver/auth/handshakes.ts';
import { asClientAnchors } from '../../../../../../agent/hub/controllers/client-anchors.ts';
import { type Authority, createAuthority } from '../../../../../harness/authority.ts';
import { ManualClock } from '../../../../support/manual-clock.ts';

const root = await createAuthority({ write: (path) => path }, 'company');
const [frontProxy, sibling] = [await root.intermediate('front-proxy'), await root.intermediate('users')];

async function listenTrusting(bundle: string) {
  const [clock, logged] = [new ManualClock(), [] as object[]];
  const server = createServer({ requestCert: true }, (_, response) => response.end());
  server.setSecureContext({ ...(await root.issue('hub')), ca: asClientAnchors(bundle) });
  logFailedHandshakes(server, { clock, log: pino({}, { write: (line) => logged.push(JSON.parse(line)) }) });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const address = { host: '127.0.0.1', port: server.address().port };

  /** Resolves with the server's verdict. The client sends its whole chain. */
  async function accepts(issuer?: Authority): Promise<boolean> {
    const own = await issuer?.issue('front-proxy-client');
    const cert = own && [own.cert, issuer!.cert].join('\n');
    get({ ...address, agent: false, ca: root.cert, cert, key: own?.key }, (answer) => answer.resume()).on(
      'error',
      () => {},
    );
    return new Promise((resolve) =>
      server.once('request', () => resolve(true)).once('tlsClientError', () => resolve(false)),
    );
  }
  return { server, address, clock, logged, accepts };
}

test.each([
  ['a root', root.cert, [true, true, true]],
  ['an intermediate', frontProxy.cert, [true, false, false]],
  [
    'two intermediates with CRLF',
    `${sibling.cert}\n${frontProxy.cert}`.replaceAll('\n', '\r\n'),
    [true, true, false],
  ],
])("the front proxy's CA is %s: only what is beneath it is accepted", async (_, bundle, verdicts) => {
  const { accepts } = await listenTrusting(bundle);
  expect([await accepts(frontProxy), await accepts(sibling), await accepts(root)]).toEqual(verdicts);
});

test("a client that refuses the hub's certificate gets no blame on the front proxy's CA", async () => {
  const { server, address, logged } = await listenTrusting(frontProxy.cert);
  // Node.js as a client sends no alert, so its hello is followed by the record that Go sends: fatal, bad_certificate.
  const alert = Buffer.from([21, 3, 3, 0, 2, 2, 42]);
  const socket = connect(address).once('data', () => socket.end(alert));
  const helloOnly = new Duplex({ read() {}, write: (hello) => void socket.write(hello) });
  connectTls({ socket: helloOnly, maxVersion: 'TLSv1.2' });
  const [{ code }] = await once(server, 'tlsClientError');
  expect(code).toMatch(/ALERT_BAD_CERTIFICATE$/);
  expect(logged).toEqual([]);
});

test('handshakes keep failing: each reason is logged once in a while, and a health check never', async () => {
  const { server, address, clock, logged, accepts } = await listenTrusting(frontProxy.cert);
  connect(address).end();
  await once(server, 'tlsClientError');
  for (const issuer of [sibling, sibling, undefined, sibling]) await accepts(issuer);
  await clock.advance(handshakeLogEveryMs);
  await accepts(sibling);
  expect(logged).toMatchObject([
    {
      reason: 'UNABLE_TO_GET_ISSUER_CERT_LOCALLY',
      msg: expect.stringContaining('--requestheader-client-ca-file'),
    },
    { reason: 'ERR_SSL_PEER_DID_NOT_RETURN_A_CERTIFICATE' },
    { reason: 'UNABLE_TO_GET_ISSUER_CERT_LOCALLY', repeats: 2 },
  ]);
});
