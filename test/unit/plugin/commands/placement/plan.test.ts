import { describe, expect, test } from 'vitest';
import { chooseNamespace, chooseTarget } from '../../../../../plugin/commands/placement/plan.ts';
import { formatManifests } from '../../../../../plugin/commands/setup/manifests.ts';
import { conf, head, read, web } from '../../../support/manifests.ts';

const placementOf = (name: string, manifests: object[]) => ({ metadata: { name }, spec: { manifests } });

const yaml = formatManifests([conf, web]);

test("an object's namespace beats the context's, and must agree with -n and the other objects", async () => {
  const choose = async (content: string, flag?: string) => {
    const faults: string[] = [];
    const { manifests } = await read(content);
    return [chooseNamespace({ manifests, flags: { namespace: flag }, faults }, 'default'), ...faults];
  };
  const one = `${head}  namespace: shop\n`;
  expect(await choose(one)).toEqual(['shop']);
  expect(await choose(one, 'lab')).toEqual(['lab', expect.stringMatching(/app.yaml:5: .*"shop"/)]);
  expect(await choose(one + yaml)).toEqual(['shop', ...Array(2).fill(expect.stringMatching(/"default"/))]);
  expect(await choose(one + yaml, 'shop')).toEqual(['shop']);
});

describe('a derived name', () => {
  test('is that of the first workload, or of the Placement that holds the objects', () => {
    expect(chooseTarget([conf, web], []).name).toBe('web');
    expect(chooseTarget([conf, web], [placementOf('shop', [conf])]).name).toBe('shop');
  });

  test('never prunes', () => {
    const stored = [placementOf('web', [conf, web])];
    expect(() => chooseTarget([web], stored)).toThrow(/also holds ConfigMap\/conf/);
    expect(() => chooseTarget([{ ...conf, metadata: { name: 'web' } }], stored)).toThrow(/would delete/);
    expect(chooseTarget([web], stored, 'web').pruned).toEqual(['ConfigMap/conf']);
  });

  test("lets kustomize's new ConfigMap replace its old one", () => {
    const [old, next] = ['conf-5f9h8k2bcd', 'conf-t7m4g6b8cf'].map((name) => ({
      ...conf,
      metadata: { name },
    }));
    expect(chooseTarget([next, web], [placementOf('web', [old, web])]).pruned).toEqual([
      'ConfigMap/conf-5f9h8k2bcd',
    ]);
    expect(chooseTarget([next], [placementOf('shop', [old])]).name).toBe('shop');
  });

  test('is not guessed between two Placements', () => {
    expect(() => chooseTarget([web], [placementOf('a', [web]), placementOf('b', [web])])).toThrow(/a and b/);
  });
});
