import fc from 'fast-check';
import { expect, test } from 'vitest';
import { attribute, lostFieldManager } from '../../../../shared/member/attribution.ts';

const agentOf = (user: string, client?: string) => attribute({ user }, 'id', client)['user-agent'];

test.each([
  ['alice', 'kubectl/v1.34.3 (linux/amd64) kubernetes/df11db1', 'kubectl/v1.34.3 (user=alice)'],
  ['alice', 'script', 'script/ (user=alice)'],
  ['alice', 'kubectl/v1 (user=bob)', 'kubectl/v1 (user=alice)'],
  ['alice', 'kubectl (user=bob)/v1', 'kubectl__user_bob_/v1 (user=alice)'],
  ['https://id.example.com#a|b@c', 'k9s/1', 'k9s/1 (user=https://id.example.com#a|b@c)'],
  ['zoë) (user=bob\r\n%', 'k9s/1', 'k9s/1 (user=zo%C3%AB%29%20%28user%3Dbob%0D%0A%25)'],
])('the user %j with the client %j', (user, client, expected) => {
  expect(agentOf(user, client)).toBe(expected);
});

test('whatever the client and the name, the header is short ASCII that names one user', () => {
  const text = fc.oneof(
    fc.string({ unit: 'binary', maxLength: 60 }),
    fc.string({
      unit: fc.constantFrom('a', '/', ' ', '(', ')', '=', '%', 'é'),
      maxLength: 3000,
      size: 'max',
    }),
  );
  fc.assert(
    fc.property(text, text, (user, client) => {
      const header = agentOf(user, client);
      const [, name] = /^[-\w.+]*\/[-\w.+]* \(user=([-\w.+:@/#|%~]*)\)$/.exec(header)!;
      expect(header.length).toBeLessThanOrEqual(1024);
      expect(name.includes('~') || decodeURIComponent(name) === user).toBe(true);
    }),
  );
});

test('names that are too long for the header still differ', () => {
  const [a, b] = ['1', '2'].map((end) =>
    agentOf('a'.repeat(2000) + end, `${'p'.repeat(500)}/${'v'.repeat(500)}`),
  );
  expect([a.length <= 1024, a === b]).toEqual([true, false]);
});

test.each([
  ['kubectl/v1.34.3', undefined],
  [undefined, undefined],
  ['kubectl (1).exe/v1', 'kubectl (1).exe'],
  [Buffer.from(`\t${'é'.repeat(70)}`).toString('latin1'), 'é'.repeat(64)],
])('the field manager that the header of %j cannot carry is %j', (client, manager) => {
  expect(lostFieldManager(client)).toBe(manager);
});
