import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { maxReadAheadBytes } from '../../plugin/client/hub/read-ahead.ts';
import { profileDefinition } from '../e2e/support/profile-definition.ts';
import { startWatch } from '../e2e/support/start-watch.ts';
import { createAuthority } from '../harness/authority.ts';
import { definitionsPath, profilesPath } from '../harness/paths.ts';
import { outputOf, Sandbox } from '../harness/sandbox.ts';
import { frontProxyName } from '../harness/start-cluster.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

// The control plane's front-proxy CA is an intermediate, so every test here also shows that the hub accepts one.
const pki = new Sandbox();
let fleet: Fleet;

beforeAll(async () => {
  const frontProxy = await (await createAuthority(pki, 'company')).intermediate('front-proxy');
  const { certFile, keyFile } = await frontProxy.issue(frontProxyName);
  const apiServerFlags = [
    `--requestheader-client-ca-file=${frontProxy.certFile}`,
    `--proxy-client-cert-file=${certFile}`,
    `--proxy-client-key-file=${keyFile}`,
  ];
  fleet = await startFleet({
    controlPlane: { controllers: false, apiServerFlags },
    members: [{ name: 'eu-1', controllers: false, defaultGates: true }],
  });
  await fleet.member('eu-1').api.post('/api/v1/namespaces', { metadata: { name: 'shop' } });
});
afterAll(() => Promise.all([fleet?.stop(), pki.stop()]));

function saveKubeconfig(name: string, cluster: object, token: string): string {
  const config = {
    'current-context': name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster }],
    users: [{ name, user: { token } }],
  };
  return fleet.sandbox.write(`${name}.json`, JSON.stringify(config));
}

test('a first join logs no rejected key', () => {
  const logs = fleet.member('eu-1').agent.logs();
  expect(logs).toContain('joined the fleet');
  expect(logs).not.toContain('KeyRejected');
});

test.for(['eu-1', '--contexts=eu-1'])('diagnose %s passes with the default feature gates', async (target) => {
  const { clusters } = JSON.parse(outputOf(await fleet.fed(['diagnose', target, '-o', 'json']), 'diagnose'));
  expect(clusters[0].checks).toContainEqual(expect.objectContaining({ id: 'api-watch', status: 'pass' }));
});

test('a user has 1,100 groups, and only the last has rights', async () => {
  const groups = Array.from({ length: 1100 }, (_, index) => `--as-group=team-${index}`);
  const grant = outputOf(await fleet.fed(['grant', '--group=team-1099']), 'grant');
  outputOf(await fleet.kubectl(['apply', '-f', '-'], { stdin: grant }), 'apply');
  const { stdout } = await waitFor(() => fleet.fed(['get', 'namespaces', '--as=dave', ...groups]), {
    until: ({ code }) => code === 0,
  });
  expect(stdout).toMatch(/eu-1 +shop/);
});

test('a kubeconfig has no CA: the plugin trusts what kubectl trusts', async () => {
  const { url, tokens, authority } = fleet.controlPlane;
  const KUBECONFIG = saveKubeconfig('no-ca', { server: url }, tokens.admin);
  const codes = (env: object) =>
    Promise.all(
      [['get'], ['fed', 'get']].map(
        async (command) =>
          (await fleet.kubectl([...command, 'namespaces'], { env: { KUBECONFIG, ...env } })).code,
      ),
    );
  expect(await codes({})).toEqual([1, 1]);
  // On macOS, kubectl asks the keychains alone.
  expect(await codes({ SSL_CERT_FILE: authority.certFile })).toEqual([
    process.platform === 'linux' ? 0 : 1,
    0,
  ]);
});

test("a ClusterProfile's access provider leads kubectl to the member", async () => {
  const { api, tokens } = fleet.controlPlane;
  await api.post(definitionsPath, profileDefinition);
  const { status } = await waitFor(() => api.get(`${profilesPath}/eu-1`), {
    until: (profile) => profile.status,
  });
  const KUBECONFIG = saveKubeconfig('profile', status.accessProviders[0].cluster, tokens.admin);
  expect(await fleet.kubectl(['get', 'namespace/shop', '-o', 'name'], { env: { KUBECONFIG } })).toMatchObject(
    {
      code: 0,
      stdout: 'namespace/shop\n',
    },
  );
});

test('a pager pauses a watch: the plugin disconnects, says so, and later prints every change', async () => {
  const { api } = fleet.member('eu-1');
  const route = await fleet.startRelay(fleet.controlPlane.port);
  using watch = startWatch(fleet, `watch cm -n shop -o json --server=${route.url}`);
  await watch.reaches('eu-1', 'fresh');
  watch.child.stdout!.pause();

  // Random bytes do not shrink on the way.
  const size = 700 << 10;
  const names = Array.from(
    { length: Math.ceil(maxReadAheadBytes / size) + 8 },
    (_, index) => `blob-${index}`,
  );
  for (const name of names) {
    const binaryData = { blob: randomBytes(size).toString('base64') };
    await api.post('/api/v1/namespaces/shop/configmaps', { metadata: { name }, binaryData });
  }
  await waitFor(() => route.open === 0, { what: 'the plugin to disconnect' });

  watch.child.stdout!.resume();
  await watch.until('the last change', () =>
    watch.lines
      .slice(-2)
      .join()
      .includes(`"${names.at(-1)}"`),
  );
  const story = watch.story('eu-1');
  expect(story.filter((line) => line.includes('blob'))).toEqual(names.map((name) => `ADDED ${name}`));
  expect(story).toContain('stale');
  expect(watch.stderr()).toContain('warning: the output is not being read');
});
