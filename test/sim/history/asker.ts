/** Asks a replica about the past as the plugin does, and puts its answers in the terms of the ledger. */
import { pluginPath } from '../../../shared/api/endpoints.ts';
import { decodeRecords } from '../../../shared/base/byte-streams.ts';
import { Scope, systemClock } from '../../../shared/base/runtime.ts';
import { collectAnswer, type FleetEvent } from '../../../shared/fleet/answer.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import { succeeded } from '../../../shared/kube/transport.ts';
import { unpackChanges } from '../../unit/support/unpack-changes.ts';
import { unpackPage } from '../../../shared/member/page.ts';
import { apiPort } from '../fleet.ts';
import { toSimulatedMs, toWallMs } from '../platform.ts';
import type { ChangesAnswer, PastAnswer } from './oracle.ts';
import { stateOf } from './writer.ts';

const pods = { targets: [{ resource: 'pods', names: [] }], table: false, timeoutMs: 5000 };
const anyAge = { ...pods, detail: 'object', maxStaleMs: 86_400_000 };
/** The fields of a `Version`, by the last step of their paths. */
const versionFields = { write: 'label', message: 'note' };

export class Asker {
  readonly #clients = new Map<string, ApiClient>();

  /** Without a moment, it asks for the last-known rows, which are judged as stale rows of the present. */
  async rows(host: string, atMs?: number): Promise<PastAnswer & { why: string }> {
    const query = atMs === undefined ? { ...anyAge, cached: true } : { ...anyAge, at: toWallMs(atMs) };
    const { coverage, parts } = await this.#ask(host, 'list', { query });
    const rows = parts.flatMap(({ pages }) => pages.flatMap((page) => unpackPage(page).rows));
    const state = stateOf(rows.map(({ object }) => object));
    if (Object.keys(state).length < rows.length) state.twice = Object.values(state)[0]!;
    return {
      atMs: atMs ?? Infinity,
      verdict: coverage.state === 'missing' ? 'missing' : coverage.reason === 'Past' ? 'seen' : 'stale',
      asOfMs: toSimulatedMs(coverage.asOf ?? ''),
      state,
      why: `${coverage.reason}: ${coverage.message}`,
    };
  }

  async changes(host: string, fromMs: number, toMs: number): Promise<ChangesAnswer> {
    const { parts, gaps, coverage } = await this.#ask(host, 'changes', {
      query: { ...pods, detail: 'identity' },
      changes: { fromMs: toWallMs(fromMs), toMs: toWallMs(toMs), withStatus: true },
    });
    const own = (wallMs: number) => wallMs - toWallMs(0);
    const [history] = gaps.history ?? [];
    if (!history || history.fault)
      return { fromMs, toMs, changes: [], gaps: [{ fromMs, toMs, ...(history?.fault ?? coverage) }] };
    const changes = parts
      .flatMap(({ pages }) => pages.flatMap(unpackChanges))
      .map(({ type, name, atMs, sinceMs, fields = [] }) => {
        const known = fields.filter(({ path }) => (path.at(-1) as string) in versionFields);
        const side = (which: 'from' | 'to') =>
          Object.fromEntries(
            known.map((one) => [versionFields[one.path.at(-1) as string], Number(one[which])]),
          );
        return {
          type,
          name,
          atMs: own(atMs),
          sinceMs: sinceMs && own(sinceMs),
          from: side('from'),
          to: side('to'),
        };
      });
    const unseen = history.gaps.map((gap) => ({ ...gap, fromMs: own(gap.fromMs), toMs: own(gap.toMs) }));
    return { fromMs, toMs, changes, gaps: unseen };
  }

  async #ask(host: string, path: string, parameters: object) {
    const connection = {
      server: new URL(`https://${host}:${apiPort}`),
      credentials: async () => ({ headers: { user: 'sre' } }),
    };
    if (!this.#clients.has(host)) this.#clients.set(host, new ApiClient(connection, 30_000));
    using scope = new Scope().setDeadline(systemClock, 30_000);
    const query = Object.fromEntries(
      Object.entries(parameters).map(([key, one]) => [key, JSON.stringify(one)]),
    );
    const request = { path: `${pluginPath}/${path}`, query, signal: scope.signal };
    const { body } = await succeeded(await this.#clients.get(host)!.request(request));
    const { clusters } = await collectAnswer(decodeRecords(body) as AsyncIterable<FleetEvent>);
    return clusters[0]!;
  }
}
