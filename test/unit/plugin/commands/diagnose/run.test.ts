import { stripVTControlCharacters } from 'node:util';
import { expect, test } from 'vitest';
import { renderGroups, styleFor } from '../../../../../plugin/commands/diagnose/run.ts';
import { failed, passed } from '../../../../../shared/diagnose/checks.ts';
import { renderDiagnosis } from '../../../../../shared/diagnose/diagnosis.ts';

const refused = failed({ id: 'dial-tcp', hop: 'tunnel' }, 'ConnectionRefused', 'refused');
const beating = passed({ id: 'heartbeat', hop: 'heartbeat' }, 'arrives');

test('clusters that fell together are one group, with only the root cause', () => {
  const checks = [refused, failed({ id: 'round-trip', hop: 'tunnel' }, 'TunnelDown', 'none'), beating];
  const fallen = Array.from({ length: 37 }, (_, index) => ({
    name: `eu-${index}`,
    state: 'TunnelDown',
    since: `2026-12-31T10:00:0${index % 9}Z`,
    checks,
  }));
  const text = renderGroups([...fallen, { name: 'us-1', state: 'Ready', checks: [beating] }]).join('\n');
  expect(text).toMatch(/37 clusters lost their tunnels within 8s, heartbeats alive: eu-0, .* and 25 more/);
  expect(text).toContain('38 clusters: 37 broken, 0 with warnings, 1 with no fault');
  expect(text).not.toContain('round-trip');
});

test('a diagnosis fits a terminal, and only our own colours reach it', () => {
  const message = `\u001b[2J${'the address refuses '.repeat(8)}`.trim();
  const cluster = { name: 'eu-1', state: 'TunnelDown', checks: [{ ...refused, message }, beating] };
  const draw = (hasColour: boolean) =>
    renderDiagnosis(cluster, ['hub', 'tunnel', 'agent'], styleFor({ width: 80, hasColour })).join('\n');
  expect(draw(true)).toContain('\u001b[31mtunnel ✗');
  expect(stripVTControlCharacters(draw(true))).toBe(draw(false));
  expect(
    draw(false)
      .split('\n')
      .filter((line) => line.length > 80),
  ).toEqual([]);
});
