import { readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { maxHeaderSize } from '../../../agent/hub/apiserver/index.ts';
import { maxOpenedBytes, openPage } from '../../../agent/hub/apiserver/merged/pages.ts';
import { withinCeiling } from '../../../agent/hub/apiserver/proxy/access.ts';
import { maxExecFrameBytes, wholeFrames } from '../../../agent/hub/apiserver/proxy/exec-streams.ts';
import { stallMs } from '../../../agent/hub/apiserver/proxy/responses.ts';
import { maxResumeBytes, watchObjects } from '../../../agent/hub/apiserver/query/endpoints.ts';
import {
  maxRequestsPerUser,
  maxStreamsPerUser,
  UserQuotas,
} from '../../../agent/hub/apiserver/query/quotas.ts';
import { parameter } from '../../../agent/hub/apiserver/query/request.ts';
import { maxPageBytes as maxRememberedPageBytes } from '../../../agent/hub/cache/cache-sync.ts';
import { maxAnswerBytes, MemberClient } from '../../../agent/hub/controllers/placement/member-client.ts';
import { arrivalMs, keepAliveMs, maxAgentHeaderBytes, maxJoinBytes } from '../../../agent/hub/links/index.ts';
import { admittedPerSecond } from '../../../agent/hub/links/admission.ts';
import { maxPreAuthConnections, preAuthTimeoutMs } from '../../../agent/hub/links/pre-auth-limiter.ts';
import { maxTimelineBytes } from '../../../plugin/commands/logs/timeline.ts';
import { maxTemplateBytes } from '../../../plugin/output/go-template.ts';
import { maxReadAheadBytes } from '../../../plugin/client/hub/read-ahead.ts';
import { buildQuery } from '../../../plugin/client/query.ts';
import { parseCondition } from '../../../plugin/output/where/parse.ts';
import { maxPatternMs } from '../../../plugin/output/where/pattern.ts';
import * as placementLimits from '../../../plugin/commands/placement/manifests/check.ts';
import { compilePath, compileTemplate, maxRangeDepth } from '../../../plugin/output/jsonpath/compile.ts';
import { descentFanOut, maxFanOut, maxJsonPathLength } from '../../../plugin/output/jsonpath/parse.ts';
import { maxQueueMs } from '../../../shared/base/budget.ts';
import { decodeRecords, maxBodyBytes, maxRecordBytes } from '../../../shared/base/byte-streams.ts';
import { Scope } from '../../../shared/base/runtime.ts';
import {
  fleetQuerySchema,
  maxSelectionEntries,
  maxSelectionEntryLength,
  maxTargets,
  selectionSchema,
} from '../../../shared/fleet/query.ts';
import { maxPatternWork, selectClusters } from '../../../shared/fleet/selection.ts';
import { maxRequirements, maxSelectorLength, parseLabelSelector } from '../../../shared/kube/selectors.ts';
import { maxLineLength, watchLines } from '../../../shared/kube/watch.ts';
import { maxPageBytes, unpackPage } from '../../../shared/member/page.ts';
import { limitList, maxHeldBytes } from '../../../shared/member/wrappers.ts';
import { encodeFrame, maxFrameBytes } from '../../../shared/tunnel/frame.ts';
import { maxCatalogueBytes, unpackCatalogue } from '../../../shared/tunnel/messages.ts';
import { maxStreams } from '../../../shared/tunnel/tunnel.ts';
import { inTime } from '../fuzz/fuzz.ts';
import { ManualClock } from '../support/manual-clock.ts';

const largeFleet = new Map(Array.from({ length: 1000 }, (_, index) => [`${index}`.padStart(25, 'a'), {}]));
const patterns = (count: number) => Array(count).fill('aaaaaaaaa*');

test('docs/limits.md has the numbers of the code', () => {
  const page = readFileSync(new URL('../../../docs/limits.md', import.meta.url), 'utf8');
  const crd = parse(
    readFileSync(new URL('../../../manifests/hub/placement-crd.yaml', import.meta.url), 'utf8'),
  );
  const { clusters, replicas } = crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties;
  const units = { KiB: 1 << 10, MiB: 1 << 20, s: 1000, characters: 1, '': 1 };
  const rows = [...page.matchAll(/^\| (.+?) +\| ([\d,.]+) ?(\w*) +\|/gm)];
  const stated = rows.map(([, name, digits, unit]) => [
    name,
    Number(digits.replaceAll(',', '')) * units[unit],
  ]);
  expect(Object.fromEntries(stated)).toEqual({
    'A selector, or a `--where`': maxSelectorLength,
    'A Go template': maxTemplateBytes,
    'Lines that `logs --sort-by time` merges': maxTimelineBytes,
    'Matching the patterns of `--where`': maxPatternMs,
    'Requirements in a label selector': maxRequirements,
    'Resource types in a query': maxTargets,
    'Names and patterns in a list of clusters': maxSelectionEntries,
    'One such name or pattern': maxSelectionEntryLength,
    'Patterns times names, in characters': maxPatternWork,
    'URL and headers of a request to the hub': maxHeaderSize,
    "Body of a question about one's own rights": maxBodyBytes,
    'Position of a watch, unpacked': maxResumeBytes,
    'A JSONPath': maxJsonPathLength,
    'Ranges inside each other in a JSONPath': maxRangeDepth,
    'Paths that a JSONPath multiplies to': maxFanOut,
    'Open requests of one user': maxRequestsPerUser,
    'Streams of one user to one cluster': maxStreamsPerUser,
    'Streams in one tunnel': maxStreams,
    'Wait in a queue that keeps moving': maxQueueMs,
    'Time that a reader takes nothing': stallMs,
    'What a watch holds for a pager': maxReadAheadBytes,
    'A page, unpacked': maxPageBytes,
    'A page in the fleet context, unpacked': maxOpenedBytes,
    "One cluster's list that the hub holds, packed": maxHeldBytes,
    'A page of last-known data, unpacked': maxRememberedPageBytes,
    "A member's answer to a Placement's request": maxAnswerBytes,
    'One event of a watch': maxLineLength,
    "A cluster's API catalogue, unpacked": maxCatalogueBytes,
    'A frame of an exec or attach': maxExecFrameBytes,
    'A frame of the tunnel, which holds a whole request': maxFrameBytes,
    'A record in a stream': maxRecordBytes,
    'Objects in a Placement': placementLimits.maxObjects,
    'Its manifests together, as JSON': placementLimits.maxBytes,
    'One file, or the output of `-k`': placementLimits.maxFileBytes,
    'What the aliases of one file expand to': placementLimits.maxBytes,
    'Levels of nesting': placementLimits.maxDepth,
    'Cluster names': clusters.properties.names.maxItems,
    Exclusions: clusters.properties.exclude.maxItems,
    'Requirements in the cluster selector': clusters.properties.selector.properties.matchExpressions.maxItems,
    Weights: replicas.properties.weights.maxItems,
    'Unauthenticated connections per replica': maxPreAuthConnections,
    'Life of an unauthenticated connection': preAuthTimeoutMs,
    'Silence in a TLS handshake': arrivalMs,
    'Arrival of a request, with its body': arrivalMs,
    "Headers of an agent's request": maxAgentHeaderBytes,
    'Body of a join': maxJoinBytes,
    'Body of a heartbeat': maxBodyBytes,
    'Idle time of a connection that logged in': keepAliveMs,
    'Clusters that open a tunnel in a second': admittedPerSecond,
  });
  expect(page).toContain(`each \`..\` counts as ${descentFanOut}:`);
});

const refusal = (code: string, limit: string) =>
  expect.objectContaining({ code, message: expect.stringContaining(limit) });
const drain = (source) => Readable.from(source).forEach(() => {});

/** 8 GiB of zeros, so unpacking must stop long before the end. */
const bomb = Buffer.concat(Array(8192).fill(gzipSync(Buffer.alloc(1 << 20))));
async function* endless(value: unknown) {
  for (;;) yield value;
}

const query = { targets: [{ resource: 'pods', names: [] }], table: true, detail: 'full', timeoutMs: 1 };
const asHub = (schema, value) => parameter(new URLSearchParams({ it: JSON.stringify(value) }), 'it', schema);
const long = 'a'.repeat(maxSelectorLength + 1);
const union = `[${Array(30).fill(0).join()}]`;

test.each([
  ['a label selector', '32768', () => parseLabelSelector(long)],
  ['requirements', '100', () => parseLabelSelector(`a${',a'.repeat(maxRequirements)}`)],
  ['a field selector', '32768', () => buildQuery({ fieldSelector: long, timeout: '1s' }, ['pods'])],
  ['a --where', '32768', () => parseCondition(`A=${long}`)],
  ['a selector sent to the hub', '32768', () => asHub(fleetQuerySchema, { ...query, fieldSelector: long })],
  [
    'the types',
    '1000',
    () => asHub(fleetQuerySchema, { ...query, targets: Array(maxTargets + 1).fill(query.targets[0]) }),
  ],
  [
    'the clusters',
    '5000',
    () => asHub(selectionSchema, { exclude: Array(maxSelectionEntries + 1).fill('a') }),
  ],
  ['patterns on a large fleet', '50000000', () => selectClusters(largeFleet, { include: patterns(201) })],
  [
    'patterns on names that the request brings itself',
    '50000000',
    () => selectClusters(new Map(), { include: [...largeFleet.keys()], exclude: patterns(201) }),
  ],
  ['a pattern', '253', () => asHub(selectionSchema, { include: [long] })],
  [
    'a position',
    '8 MiB',
    () =>
      watchObjects({
        parameters: new URLSearchParams({
          query: JSON.stringify(query),
          resume: bomb.subarray(0, 1 << 19).toString('base64url'),
        }),
      }),
  ],
  ['a JSONPath', '1048576', () => compileTemplate(' '.repeat(maxJsonPathLength + 1))],
  ['ranges', '32 deep', () => compileTemplate('{range @}'.repeat(maxRangeDepth + 1))],
  ['unions in a row', '10000', () => compilePath(union.repeat(3))],
  ['unions in ranges', '10000', () => compileTemplate(`{range ${union}}`.repeat(3))],
  ['unions in a filter', '10000', () => compilePath(`${union}[?(@${union}${union})]`)],
  ['descents in ranges', '10000', () => compileTemplate('{range ..}'.repeat(5))],
])('%s past the limit: a usage error that says %s', (_, limit, work) => {
  expect(() => inTime(work)).toThrow(refusal('Usage', limit));
});

test.each([
  ['a page', '256 MiB', async () => unpackPage(bomb)],
  ['a page in the fleet context', '32 MiB', () => openPage(bomb)],
  ['a catalogue', '8 MiB', async () => unpackCatalogue(bomb)],
  [
    'a list that the hub holds',
    '128 MiB',
    () => drain(limitList({ list: () => endless({ type: 'chunk', bytes: bomb }) }).list()),
  ],
  [
    "a member's refusal of an access review",
    '64 KiB',
    () => withinCeiling({ request: async () => ({ status: 500, body: endless(Buffer.alloc(1024)) }) }, {}),
  ],
  [
    "a member's answer to a Placement",
    '8192 KiB',
    () => {
      const request = async () => ({ status: 200, body: endless(Buffer.alloc(1 << 20)) });
      return new MemberClient({ member: { request } }, { clock: new ManualClock() }).listAutoscalers('shop');
    },
  ],
  ['an event', '32 MiB', () => drain(watchLines(endless(Buffer.alloc(1 << 20))))],
  [
    'a frame of an exec',
    '17 MiB',
    () => drain(wholeFrames(endless(Buffer.alloc(1)), () => maxExecFrameBytes + 1)),
  ],
  ['a request', '128 KiB', async () => encodeFrame({ type: 'open', stream: 1, value: long.repeat(4) })],
])('%s past the limit: TooLarge, and says %s', async (_, limit, work) => {
  await expect(work()).rejects.toEqual(refusal('TooLarge', `limit of ${limit}`));
});

test('a record is refused by its head', async () => {
  await expect(drain(decodeRecords(endless(Buffer.alloc(8, 1))))).rejects.toEqual(
    refusal('ProtocolError', '8 MiB'),
  );
});

test('patterns at their limit are taken', () => {
  expect(selectClusters(largeFleet, { include: patterns(200) })).toHaveLength(1000);
});

test('selectors and lists of clusters at their limits are taken', () => {
  const names = Array.from({ length: maxSelectionEntries }, (_, index) => `store-${index}`);
  const selector = `name in (${names.slice(0, 2000).join()})`.padEnd(maxSelectorLength);
  const selection = asHub(selectionSchema, { include: names, exclude: names.slice(1), selector });
  const fleet = new Map(names.map((name) => [name, { name }]));
  expect(inTime(() => selectClusters(fleet, selection))).toEqual([{ name: 'store-0', exact: true }]);
  const list = { labelSelector: selector, fieldSelector: selector };
  expect(encodeFrame({ type: 'open', stream: 1, value: list }).length).toBeLessThan(maxFrameBytes);
});

describe("one user's share", () => {
  const memberOf = (name: string) => ({
    name,
    request: async () => 'answer',
    list: () => endless('page'),
    watch: () => endless('change'),
  });

  test('requests past the limit are refused for that user alone, until one ends', () => {
    const [quotas, life] = [new UserQuotas(), new Scope()];
    const scopes = Array.from({ length: maxRequestsPerUser }, () => new Scope());
    for (const { signal } of scopes) quotas.admit('alice', signal);
    expect(() => quotas.admit('alice', life.signal)).toThrow(refusal('Throttled', 'limit of 10000'));
    quotas.admit('bob', life.signal);
    scopes[0].abort();
    quotas.admit('alice', life.signal);
    expect(() => quotas.admit('alice', life.signal)).toThrow(refusal('Throttled', 'limit of 10000'));
  });

  test('streams of every kind count, for one user and cluster, and come back however they end', async () => {
    const [quotas, life, abandoned] = [new UserQuotas(), new Scope(), new Scope()];
    const member = quotas.meter('alice', memberOf('eu-1'));
    const ask = (asked = member) => asked.request({}, life.signal);
    const full = refusal('Throttled', 'limit of 384');
    const list = member.list({}, life.signal);
    await Promise.all([list.next(), member.watch({}, abandoned.signal).next()]);
    for (let open = 2; open < maxStreamsPerUser; open++) await ask();
    await expect(member.list({}, life.signal).next()).rejects.toEqual(full);
    expect(await ask(quotas.meter('bob', memberOf('eu-1')))).toBe('answer');
    expect(await ask(quotas.meter('alice', memberOf('eu-2')))).toBe('answer');
    for (const end of [() => list.return(), () => abandoned.abort()]) {
      await end();
      expect(await ask()).toBe('answer');
      await expect(ask()).rejects.toEqual(full);
    }
  });
});
