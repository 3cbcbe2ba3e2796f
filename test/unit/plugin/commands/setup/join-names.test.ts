import { expect, test } from 'vitest';
import {
  type Identity,
  nameFromContext,
  Names,
  plainestFirst,
} from '../../../../../plugin/commands/setup/join-names.ts';

test.each([
  ['prod-1', 'prod-1'],
  ['arn:aws:eks:eu-west-1:123456789012:cluster/Prod_EU', 'prod-eu'],
  ['ops@example.com@prod-2.us-east-1.eksctl.io', 'prod-2'],
  ['gke_shop_europe-west1-b_prod-3', 'prod-3'],
  ['prod-4-admin@prod-4', 'prod-4'],
  ['prod.k8s.example.com', 'prod-k8s-example-com'],
  ['default/api-prod:6443/me@example.com', undefined],
  ['prod eu', undefined],
  ['\u212aiel', undefined],
  ['a'.repeat(64), undefined],
])('the context %s gives the name %s', (context, name) => {
  expect(nameFromContext(context)).toBe(name);
});

test('the context with the plainest name stands for its cluster', () => {
  expect(['a/b', 'admin@b', 'z', 'y'].sort(plainestFirst)).toEqual(['y', 'z', 'admin@b', 'a/b']);
});

const cluster = (uid: string, joinedAs?: string): Identity => ({ uid, joinedAs });

/** The name, or the refusal's code, of each context that could be read. */
async function namesOf(contexts: Record<string, Identity | undefined | Promise<never>>) {
  const entries = Object.entries(contexts);
  const names = new Names(new Map(entries.map(([context, found]) => [context, Promise.resolve(found)])));
  await Promise.resolve();
  const read = entries.filter((entry): entry is [string, Identity] => !!entry[1] && 'uid' in entry[1]);
  return Promise.all(read.map(([context, found]) => names.choose(context, found).catch(({ code }) => code)));
}

const [eu, us] = ['gke_shop_eu_prod', 'gke_shop_us_prod'];

test.each([
  ['a member keeps its name', { 'a/b': cluster('1', 'eu-1'), [us]: cluster('2', 'us-1') }, ['eu-1', 'us-1']],
  ['a new cluster needs a name', { 'a/b': cluster('1') }, ['BadConfig']],
  [
    'of two new clusters, neither gets the name',
    { [eu]: cluster('1'), [us]: cluster('2') },
    ['NameTaken', 'NameTaken'],
  ],
  ['a rival that is down still counts', { [eu]: cluster('1'), [us]: undefined }, ['NameTaken']],
  [
    'a member with another name is no rival',
    { [eu]: cluster('1'), [us]: cluster('2', 'us-1') },
    ['prod', 'us-1'],
  ],
  ['nor is the same cluster', { [eu]: cluster('1'), 'admin@prod': cluster('1') }, ['prod', 'prod']],
  ['a name stays with its member', { prod: cluster('1'), z: cluster('2', 'prod') }, ['NameTaken', 'prod']],
  [
    'no context waits for one with another name',
    { prod: cluster('1'), hung: new Promise<never>(() => {}) },
    ['prod'],
  ],
])('%s', async (_, contexts, expected) => {
  expect(await namesOf(contexts)).toEqual(expected);
});
