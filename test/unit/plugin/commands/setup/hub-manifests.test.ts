import { expect, test } from 'vitest';
import { longestDrainMs } from '../../../../../agent/hub/peers/replica.ts';
import { renderHub } from '../../../../../plugin/commands/setup/hub-manifests.ts';
import { describeObject, formatManifests } from '../../../../../plugin/commands/setup/manifests.ts';
import { renderMember } from '../../../../../plugin/commands/setup/member-manifests.ts';
import { clusterNamePattern } from '../../../../../shared/api/names.ts';
import { findBuiltIn } from '../../../../../shared/kube/objects.ts';

test('the CRD has the same rule for names as the commands', () => {
  expect(formatManifests(renderHub({ image: 'a' }).base)).toContain(
    `pattern: ${clusterNamePattern.source}\n`,
  );
});

test('the hub has two replicas, and a budget that lets one of them go at a time', () => {
  const { base } = renderHub({ image: 'a' });
  const specOf = (wanted: string) => base.find(({ kind }) => kind === wanted).spec;
  const { replicas, selector, template } = specOf('Deployment');
  expect(replicas).toBe(2);
  expect(template.spec.terminationGracePeriodSeconds * 1000).toBeGreaterThan(longestDrainMs);
  expect(specOf('PodDisruptionBudget')).toMatchObject({ maxUnavailable: 1, selector });
});

test('the policy is installed before the Placement CRD, and neither without the other', () => {
  const names = (placements: boolean) =>
    renderHub({ image: 'a' }, placements)
      .base.map(({ metadata }) => metadata.name)
      .filter((name) => name.includes('placement'));
  expect(names(true)).toEqual([
    'fed-placement-rights',
    'fed-placement-rights',
    'placements.kubectl-fed.dev',
    'fed-placement-namespaces',
    'fed-placement-namespaces',
  ]);
  expect(names(false)).toEqual([]);
});

test('every object that init or join applies has a known resource', () => {
  const { base, apiService } = renderHub({ image: 'a' });
  const member = renderMember({
    name: 'a',
    hubUrl: 'https://hub',
    ca: '',
    image: 'a',
    editNamespaces: ['shop'],
  });
  const unknown = [...base, apiService, ...member].filter(
    (each) => findBuiltIn(each)?.namespaced !== Boolean(each.metadata.namespace),
  );
  expect(unknown.map(describeObject)).toEqual([]);
});
