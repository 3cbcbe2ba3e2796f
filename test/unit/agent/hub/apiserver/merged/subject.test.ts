import { expect, test } from 'vitest';
import { readSelectors } from '../../../../../../agent/hub/apiserver/merged/subject.ts';

test('a selector that must equal NAME@CLUSTER goes to that cluster, and any other "@" is refused', () => {
  const warnings: string[] = [];
  const read = (query) =>
    readSelectors(new URLSearchParams(query), { warn: (lines) => void warnings.push(...lines) });
  expect(read({ fieldSelector: 'reason=a\\,b,metadata.name==ann@example.com@eu' })).toEqual({
    cluster: 'eu',
    name: 'ann@example.com',
    fieldSelector: 'reason=a\\,b,metadata.name=ann@example.com',
  });
  expect(read({ fieldSelector: 'metadata.name=ann@example.com' }).cluster).toBeUndefined();
  expect(read({ fieldSelector: 'metadata.name!=x' }).name).toBeUndefined();
  expect(read({ fieldSelector: 'spec.nodeName=x@eu', labelSelector: 'a==y@eu,b!=c' })).toEqual({
    cluster: 'eu',
    fieldSelector: 'spec.nodeName=x',
    labelSelector: 'a==y,b!=c',
  });
  expect(() => read('fieldSelector=spec.nodeName=x@eu,metadata.name=y@us')).toThrow('two clusters');
  for (const query of [
    'fieldSelector=metadata.name!=x@eu',
    'fieldSelector=reason=x@eu',
    'labelSelector=a!=x@eu',
    'labelSelector=a in (x@eu)',
  ]) {
    expect(() => read(query)).toThrow('--context eu');
    // kubectl describe drops the error, but prints the warning.
    expect(warnings.pop()).toContain('--context eu');
  }
});

test('the cluster label chooses one cluster, and no member sees it', () => {
  const label = 'kubectl-fed.dev/cluster';
  const read = (labelSelector: string, fieldSelector = '') =>
    readSelectors(new URLSearchParams({ labelSelector, fieldSelector }), { warn() {} });
  expect(read(`${label}=eu`)).toEqual({ cluster: 'eu' });
  expect(read(`a!=b,${label} in (eu),!c`)).toEqual({ cluster: 'eu', labelSelector: 'a notin (b),!c' });
  expect(() => read(`${label}=eu`, 'spec.nodeName=x@us')).toThrow('two clusters');
  for (const rest of ['', '=', '=EU', '!=eu', ' in (eu,us)'])
    expect(() => read(label + rest)).toThrow('select one cluster');
});
