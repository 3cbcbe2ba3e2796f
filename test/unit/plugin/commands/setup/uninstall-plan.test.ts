import { expect, test } from 'vitest';
import { renderHub } from '../../../../../plugin/commands/setup/hub-manifests.ts';
import { describeObject } from '../../../../../plugin/commands/setup/manifests.ts';
import { planUninstall } from '../../../../../plugin/commands/setup/uninstall-plan.ts';
import { findBuiltIn, resourcePath } from '../../../../../shared/kube/objects.ts';
import { fakeApi } from '../../../support/fake-api.ts';

/** For a control plane with what init applies, where another tool has relabelled the objects of one kind. */
function planWithRelabelled(kind: string) {
  const { base, apiService } = renderHub({ image: 'fed' });
  const stored = [apiService, ...base];
  for (const object of stored) if (object.kind === kind) object.metadata.labels = {};
  const pathOf = (object) => resourcePath(findBuiltIn(object), object.metadata);
  const client = fakeApi(({ path }) => stored.find((object) => pathOf(object) === path) ?? { items: [] });
  return planUninstall({ client }, false);
}

test("the hub's Deployment lacks init's label, so the hub would keep running", async () => {
  await expect(planWithRelabelled('Deployment')).rejects.toMatchObject({
    code: 'Conflict',
    message: expect.stringContaining('Deployment fed-system/fed-hub lacks'),
  });
});

test("another object lacks init's label, and is left with a note", async () => {
  const { hubObjects, notes } = await planWithRelabelled('PodDisruptionBudget');
  expect(notes).toEqual([expect.stringMatching(/^PodDisruptionBudget .* stays/)]);
  expect(hubObjects.map(describeObject)).toContain('Deployment fed-system/fed-hub');
  expect(hubObjects.map(({ kind }) => kind)).not.toContain('PodDisruptionBudget');
});
