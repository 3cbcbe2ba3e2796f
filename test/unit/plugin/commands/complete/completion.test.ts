import { expect, test } from 'vitest';
import { readTypedFlags } from '../../../../../plugin/commands/complete/lookup.ts';
import { formatCompletion, planCompletion } from '../../../../../plugin/commands/complete/plan.ts';
import { commands } from '../../../../../plugin/commands/index.ts';

const plan = (line: string) => planCompletion(line.split(' '), commands);
const offered = (line: string, names: string[] = []) =>
  formatCompletion(plan(line), names).replaceAll(/\t.*/g, '').trim().split('\n');

test.each([
  ['cl', ['clusters', ':4']],
  ['help cl', ['clusters', ':4']],
  ['-n shop ve', ['version', ':4']],
  ['get pods --cluster-', ['--cluster-label-columns', '--cluster-selector', ':4']],
  ['version --clien', ['--client', '--client-certificate', '--client-key', ':4']],
  ['clusters -o ', ['wide', 'name', 'json', 'yaml', ':4']],
  ['clusters --output=y', ['yaml', ':4']],
  ['get pods -o y', ['yaml', ':4']],
  ['get pods --kubeconfig ', [':0']],
  ['get pods --token ', [':4']],
  ['wait deploy/web --for=r', ['ready', 'rollout', ':4']],
  ['wait deploy/web --for co', ['condition=', ':6']],
  ['get pods --at 1', ['15m', '1h', ':4']],
  ['diff deploy/web --si', ['--since', ':4']],
  ['unjoin eu-1 ', [':4']],
  ['pause web ', [':4']],
])('the shell completes "%s" with no lookup', (line, expected) => {
  expect(plan(line).type).not.toBe('lookup');
  expect(offered(line)).toEqual(expected);
});

test.each([
  ['get ', { of: 'resources' }],
  ['get -n shop pods,s', { of: 'resources' }],
  ['get pods -n ', { of: 'objects', resource: 'namespaces' }],
  ['get deploy web ', { of: 'objects', resource: 'deploy' }],
  ['get pod/a svc/', { of: 'objects', resource: 'svc' }],
  ['get pods --exclude-clusters=', { of: 'clusters' }],
  ['unjoin ', { of: 'clusters' }],
  ['diagnose eu-1 ', { of: 'clusters' }],
  ['wait cluster/', { of: 'clusters' }],
  ['wait cluster ', { of: 'clusters' }],
  ['wait cluster', { of: 'resources' }],
  ['watch ', { of: 'resources' }],
  ['pause ', { of: 'placements' }],
  ['placements web ', { of: 'placements' }],
  ['--context ', { of: 'contexts' }],
  ['clusters --contexts a,', { of: 'contexts' }],
  ['join eu-1 --member-context ', { of: 'contexts' }],
])('"%s" is looked up', (line, lookup) => {
  expect(plan(line)).toMatchObject({ lookup });
});

test('after a comma, the names that are not listed yet are offered', () => {
  const names = ['us-1', 'eu-2', 'eu-1', 'eu-2'];
  expect(offered('get pods --clusters eu-1,', names)).toEqual(['eu-1,eu-2', 'eu-1,us-1', ':4']);
  expect(offered('get pods --clusters=eu-1,u', names)).toEqual(['eu-1,us-1', ':4']);
});

test('a name that a shell or a terminal would act on is not offered', () => {
  const odd = [
    '$(id)',
    'a`id`',
    'a b',
    'a;b',
    'a*',
    'a\n:0',
    'a\n',
    'a\tb',
    'a\u001b[2J',
    'a\u202e',
    '-A',
    ':0',
  ];
  const plain = ['admin@prod', 'arn:aws:eks:eu-west-1:1:cluster/a'];
  expect(offered('--context ', [...odd, ...plain])).toEqual([...plain, ':4']);
});

test('the flags of an unfinished line choose the fleet', () => {
  const flagsOf = (line: string) => readTypedFlags(line.split(' '), commands);
  expect(flagsOf('--context c get --bogus --clusters a,b --insecure-skip-tls-verify=false -n')).toEqual({
    context: 'c',
    clusters: ['a', 'b'],
    insecureSkipTlsVerify: false,
  });
  expect(flagsOf('grant --user alice --clusters')).toEqual({});
});
