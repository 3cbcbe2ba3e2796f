import { expect, test } from 'vitest';
import { coreCatalogue } from '../../../../../plugin/client/direct/member.ts';
import { describeCluster } from '../../../../../plugin/commands/describe/description.ts';
import { readKubectlLog } from '../../../../../plugin/commands/describe/kubectl-log.ts';
import { renderDescription } from '../../../../../plugin/commands/describe/render.ts';
import { formatRecall, type Moment } from '../../../../../shared/api/read-only-path.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { pastMoment } from '../../../support/answers.ts';

const server = new URL('https://plane.example/prefix');
const pod = '/api/v1/namespaces/shop/pods/web';
const events = '/api/v1/namespaces/shop/events?limit=500';
const text = 'Name:    web\nEvents:  <none>\n';

const logged = (line: string) => `I0104 10:00:00.000000   12345 round_trippers.go:632] ${line}`;
const forms = {
  structured: (path: string, status: string) =>
    logged(`"Response" verb="GET" url="${server.href}${path}" status="${status}" milliseconds=5`),
  plain: (path: string, status: string) => logged(`GET ${server.href}${path} ${status} in 5 milliseconds`),
};
const read = forms.structured;
const recalled = (resource: string, ageSeconds: number, only?: string) =>
  `Warning: ${formatRecall({ resource, ageSeconds, only, asOf: `T-${ageSeconds}` })}`;
const memory = [read(pod, '200 OK'), recalled('pods', 60), recalled('events', 90, 'type=Warning')];

/** Describes one pod of a cluster that was fresh, with a kubectl that logs these lines. */
function describeWith(logs: Partial<Record<Moment, string[] | FedError>>, maxStaleMs = 0, printed = text) {
  return describeCluster({
    coverage: { name: 'eu-1', state: 'fresh', asOf: 'now', items: 1 },
    subjects: [{ resource: coreCatalogue.resources[0]!, namespace: 'shop', name: 'web' }],
    maxStaleMs,
    async run(moment) {
      const lines = logs[moment]!;
      if (lines instanceof FedError) throw lines;
      return { ok: true, text: printed, ...readKubectlLog(lines.join('\n'), server) };
    },
  });
}

test.each(Object.entries(forms))(
  'a failed read shows in the %s log, unless a retry worked',
  async (_, form) => {
    const stateAfter = async (...statuses: string[]) => {
      const now = [form(pod, '200 OK'), ...statuses.map((status) => form(events, status))];
      return (await describeWith({ now })).coverage.state;
    };
    expect(await stateAfter('200 OK')).toBe('fresh');
    expect(await stateAfter('429 Too Many Requests', '200 OK')).toBe('fresh');
    expect(await stateAfter('503 Service Unavailable')).toBe('missing');
    expect(await stateAfter('')).toBe('missing');
  },
);

test.each([
  'Stream error http2.StreamError{StreamID:0x7, Code:0x2} when reading response body, may be caused by closed connection.',
  '"Unexpected error when reading response body" err="unexpected EOF"',
])('an answer that began with 200 and was cut does not count: %s', async (line) => {
  const now = [read(pod, '200 OK'), read(events, '200 OK'), logged(line)];
  expect((await describeWith({ now })).coverage.state).toBe('missing');
});

test('a cluster that falls silent is described from memory, with the age of its oldest part', async () => {
  const logs = { now: new FedError('Timeout', 'silent'), 'last-known': memory };
  const description = await describeWith(logs, 90_000);
  expect(description.coverage).toMatchObject({ state: 'stale', reason: 'Timeout', ageSeconds: 90 });
  expect(renderDescription(description).split('\n')).toEqual([
    '=== eu-1 ===',
    '! STALE (Timeout): last-known objects and events, 90s old, as of T-90',
    '! only Warning events are remembered, so the others are left out',
    'Name:    web',
    'Events:  <no Warning events; the others are not remembered>',
    '',
  ]);
  const tooOld = await describeWith(logs, 89_000);
  expect(tooOld).toMatchObject({ text: '', coverage: { state: 'missing', asOf: undefined, items: 0 } });
  expect(tooOld.coverage.message).toContain('over --max-stale');
});

test('a pod that is gone is reported, although kubectl prints its events and exits 0', async () => {
  const { errors } = await describeWith({ now: [read(pod, '404 Not Found'), read(events, '200 OK')] });
  expect(errors).toEqual(['pods "web" could not be read again (404 Not Found)']);
});

test('a kubectl whose log cannot be read is not believed', async () => {
  await expect(describeWith({ now: [logged('another form')] })).rejects.toThrow(/cannot be checked/);
});

test('a hub without the path is named as the cause', async () => {
  const now = [
    read('/api', '403 Forbidden'),
    'Warning: cluster "eu-1": beside resources, the hub serves only reads',
  ];
  await expect(describeWith({ now }, 0, '')).rejects.toThrow(/hub is too old.*kubectl fed init/);
});

test("a cluster's text cannot control the terminal", async () => {
  const description = await describeWith({ now: [read(pod, '200 OK')] }, 0, 'a\u001b[2J\rb\tc\u202e\n');
  expect(renderDescription(description)).toBe('=== eu-1 ===\na^[[2J\\rb\tc\\u202e\n');
});

/** Describes one pod at a moment that the hub saw. Any other moment has no log, and would fail. */
function describePast(lines: string[], maxStaleMs = 3_600_000) {
  return describeCluster({
    coverage: { name: 'eu-1', state: 'stale', reason: 'Past', at: pastMoment, asOf: pastMoment, items: 1 },
    subjects: [{ resource: coreCatalogue.resources[0]!, namespace: 'shop', name: 'web' }],
    maxStaleMs,
    at: Date.parse(pastMoment),
    async run(moment) {
      expect(moment).toBe(Date.parse(pastMoment));
      return { ok: true, text, ...readKubectlLog([read(pod, '200 OK'), ...lines].join('\n'), server) };
    },
  });
}

test('a past description says so, and is stale if the hub was not following the related objects', async () => {
  const seen = renderDescription(await describePast([recalled('pods', 0)], 0));
  expect(seen).toMatch(/^=== eu-1 ===\n! PAST: .* at 2027-01-02T10:00:00Z.*\nName:/);
  const gap = formatRecall({ resource: 'events', asOf: 'T-60', ageSeconds: 60, gap: 'Unobserved' });
  const lines = [recalled('pods', 0), `Warning: ${gap}`];
  expect((await describePast(lines)).coverage).toMatchObject({ reason: 'Unobserved', ageSeconds: 60 });
  expect((await describePast(lines, 0)).coverage).toMatchObject({
    state: 'missing',
    reason: 'NotRemembered',
  });
});

test('one request that reaches a replica of 0.1.0 fails the description', async () => {
  const lines = [recalled('pods', 0), 'Warning: beside resources, the hub serves only discovery'];
  await expect(describePast(lines)).rejects.toThrow('upgrade it');
});
