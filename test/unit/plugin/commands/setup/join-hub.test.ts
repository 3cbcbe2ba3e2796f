import { expect, test } from 'vitest';
import { createAuthority } from '../../../../../agent/hub/controllers/x509.ts';
import { JoinHub } from '../../../../../plugin/commands/setup/join-hub.ts';
import { checkMember } from '../../../../../plugin/commands/setup/join-preflight.ts';
import { renderMember } from '../../../../../plugin/commands/setup/member-manifests.ts';
import { fingerprintOf } from '../../../../../shared/base/pem.ts';

const newRoot = async () => (await createAuthority()).cert;
const [old, current, next, foreign] = await Promise.all([newRoot(), newRoot(), newRoot(), newRoot()]);

/** A hub with no members, which has retired one root and is handing out another. */
function rotatedHub() {
  const data = { 'ca.crt': current + next, retired: fingerprintOf(old) };
  const resource = {
    find: async (name: string) => (name === 'fed-hub-ca' ? { data } : undefined),
    listAll: async () => ({ items: [] }),
  };
  const plane = { client: { resource: () => resource }, timeoutMs: 1000 };
  return new JoinHub(plane as never, { hubUrl: 'https://hub.test' } as never);
}

async function joinAgain(installedCa: string) {
  const hub = rotatedHub();
  const member = { context: 'eu-1', uid: 'uid', installed: { name: 'eu-1', 'ca.crt': installedCa } };
  await checkMember(hub, member as never, await hub.plan('eu-1', {}, 'uid'), {}, false);
}

test("an unjoined member is known as this hub's by any root that the hub has or had", async () => {
  await expect(joinAgain(old)).resolves.toBeUndefined();
  await expect(joinAgain(current)).resolves.toBeUndefined();
  await expect(joinAgain(foreign)).rejects.toThrow('the agent of another hub');
});

test('join installs no retired root, though the MemberCluster lists it beside that of an ingress', async () => {
  const plan = await rotatedHub().plan('eu-1', { hubCA: old + foreign }, 'uid');
  const settings = renderMember(plan).find(({ kind }) => kind === 'ConfigMap');
  expect(settings).toMatchObject({ data: { 'ca.crt': current + next + foreign } });
});
