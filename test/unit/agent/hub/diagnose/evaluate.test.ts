import { describe, expect, test } from 'vitest';
import { blameOurselves } from '../../../../../agent/hub/diagnose/evaluate.ts';
import { failed, passed, warned } from '../../../../../shared/diagnose/checks.ts';
import { rootCauses } from '../../../../../shared/diagnose/diagnosis.ts';

const late = failed({ id: 'round-trip', hop: 'tunnel' }, 'Timeout', 'no answer');
const refused = failed({ id: 'dial-tcp', hop: 'heartbeat' }, 'ConnectionRefused', 'refused');

describe.for([
  ['HubOverloaded', 'hub'],
  ['AgentOverloaded', 'agent'],
])('with %s', ([reason, hop]) => {
  function causes(...checks) {
    const overload = { state: 'Unknown', reason, message: 'short of CPU' } as const;
    const diagnosis = blameOurselves({ name: 'eu-1', state: 'Ready', checks }, overload);
    return rootCauses(diagnosis.checks).map((check) => `${check.status} ${check.hop} ${check.reason}`);
  }

  test('a check that was late still fails the diagnosis, and does not blame its hop', () => {
    expect(causes(late)).toEqual([`fail ${hop} ${reason}`]);
  });

  test('a slow link stays a warning', () => {
    expect(causes(warned(late, 'SlowLink', 'slow'))).toEqual([`warn ${hop} ${reason}`]);
  });

  test('a fault that lateness cannot cause is named as ever', () => {
    expect(causes(refused, late)).toEqual(['fail heartbeat ConnectionRefused', `fail ${hop} ${reason}`]);
  });

  test('checks that pass in time stand', () => {
    expect(causes(passed(late, 'answers'))).toEqual([]);
  });
});
