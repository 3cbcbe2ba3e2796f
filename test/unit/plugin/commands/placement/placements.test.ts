import { describe, expect, test } from 'vitest';
import {
  outcomeOfPlacements,
  tabulatePlacements,
} from '../../../../../plugin/commands/placement/placements.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';
import { a, refused, snapshot } from '../../../support/placement-snapshot.ts';

test('a cluster that one Placement has and another lacks is missing', () => {
  const snapshots = [snapshot(refused), snapshot()];
  expect(conclude(outcomeOfPlacements(snapshots, snapshots[0].live))).toMatchObject({
    code: 3,
    lines: [expect.stringContaining('a is missing'), expect.stringContaining('shop/web')],
  });
});

describe('the table', () => {
  const names = Array.from({ length: 60 }, (_, index) => `prod-eu-${index}`);
  const message = 'it lacks shop in its --edit-namespaces';
  const crowded = (name: string) =>
    snapshot({
      metadata: { name },
      ...a('ClustersMissing', { message: `Role/wide: ${'it is forbidden '.repeat(12)}here` }),
      unplaced: names.map((cluster) => ({ name: cluster, reason: 'NamespaceNotAllowed', message })),
    });
  const table = (each: ReturnType<typeof snapshot>, width = Infinity) =>
    [...tabulatePlacements([each], { hasNamespace: true, width })].join('').trimEnd().split('\n');

  test.each(['web', 'a-placement-with-a-long-name'])('of %s fits 100 columns and loses no word', (name) => {
    const lines = table(crowded(name), 100);
    expect(lines.filter((line) => line.length > 100)).toEqual([]);
    expect(lines.join('\n').match(/prod-eu-\d+ +- +no\s+NamespaceNotAllowed/g)).toHaveLength(60);
    expect(lines.join(' ').match(/--edit-namespaces/g)).toHaveLength(1);
    expect(lines.join(' ').replaceAll(/ +/g, ' ')).toContain(`${'it is forbidden '.repeat(12)}here`);
  });

  test('keeps a long word within the width', () => {
    const lines = table(snapshot(a('NotApplied', { message: `run: ${'x'.repeat(70)}` })), 100);
    expect(lines.at(-1)).toBe(`  run: ${'x'.repeat(70)}`);
  });

  test('has one whole line for each row in a pipe', () => {
    const lines = table(crowded('web'));
    expect([lines.length, lines.filter((line) => line.endsWith(message)).length]).toEqual([62, 60]);
  });

  test('is followed by two lines for 60 missing clusters', () => {
    expect(conclude(outcomeOfPlacements([crowded('web')], [])).lines).toEqual([
      expect.stringMatching(/^warning: (prod-eu-\d+,? ){5}and 55 more are missing/),
      'warning: placed on 1 of 61 clusters',
    ]);
  });

  test.each(['Failed', 'ReadinessUnknown'])('says %s plainly', (ready) => {
    expect(table(snapshot({ ready }))[1]).toMatch(new RegExp(`web +${ready} +a`));
  });

  test("shows what is kept, and makes a cluster's text inert", () => {
    const lines = table(
      snapshot(a('Ready', { kept: ['PersistentVolumeClaim/data'], message: 'x\n\u001B[2J' })),
    );
    expect(lines).toHaveLength(2);
    expect(lines[1]).toMatch(/^[ -~]+it keeps PersistentVolumeClaim\/data$/);
  });
});
