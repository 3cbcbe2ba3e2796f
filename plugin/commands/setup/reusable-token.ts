/** Issues, lists and revokes reusable tokens. It asks only the control plane's API server, so the hub may be down. */
import { memberClusterType } from '../../../shared/api/member-cluster.ts';
import { agent, clusterNamePattern } from '../../../shared/api/names.ts';
import {
  createReusableToken,
  hashReusableToken,
  isExpired,
  maxTokenUses,
  type ReusableToken,
  tokenIdOf,
  tokenIdPattern,
  TokenStore,
} from '../../../shared/api/reusable-token.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { matcherOf } from '../../../shared/fleet/selection.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { Values } from '../../cli/command.ts';
import { refuse, sortedSet } from '../../cli/input.ts';
import { print, printLine, report } from '../../cli/results.ts';
import { printList } from '../../output/list.ts';
import { alignTable, formatCell } from '../../output/table.ts';
import { countOf, listSome } from '../../output/text.ts';
import { defaultMaxUses, type tokenOptions } from './command.ts';
import { checkSpec, parseLabel } from './join-flags.ts';
import { agentSecret, formatManifests } from './manifests.ts';
import { listEnrolments } from './registration.ts';

/** Until this long after its expiry, a late agent is told that its token has expired, and not that it is unknown. */
const keptMs = 30 * 86_400_000;

type Limits = Pick<ReusableToken, 'clusters' | 'labels' | 'editNamespaces' | 'debugNamespaces' | 'maxUses'>;

export function readLimits(flags: Values<typeof tokenOptions>): Limits {
  const { clusters = [], labels = [], editNamespaces, debugNamespaces, maxUses = defaultMaxUses } = flags;
  if (clusters.length === 0)
    refuse("--reusable needs the names that it may enrol; add --clusters 'store-*', or '*' for any");
  for (const pattern of clusters) {
    // A star may stand for nothing, or for the letter that a dash needs beside it.
    if (!clusterNamePattern.test(pattern.replaceAll(/^\*+(?=-|$)|(?<=-)\*+$|\?/g, 'a').replaceAll('*', '')))
      refuse(
        `--clusters: "${pattern}" matches no possible name; names have up to 63 lower-case letters, digits and inner dashes, and a pattern may add * and ?`,
      );
  }
  if (!/^[1-9]\d*$/.test(maxUses) || Number(maxUses) > maxTokenUses)
    refuse(`--max-uses must be a whole number from 1 to ${maxTokenUses}, not "${maxUses}"`);
  const pairs = labels.map((text): [string, string] => {
    const [key, value] = parseLabel(text);
    return [key, value ?? refuse(`--labels: a new cluster has no label to remove; write ${key}=VALUE`)];
  });
  return {
    clusters: sortedSet(clusters),
    labels: Object.fromEntries(pairs),
    editNamespaces: checkSpec({ editNamespaces }).editNamespaces ?? [],
    debugNamespaces: checkSpec({ debugNamespaces }).debugNamespaces,
    maxUses: Number(maxUses),
  };
}

export async function issueToken(client: ApiClient, limits: Limits, ttlMs: number): Promise<void> {
  const store = new TokenStore(client);
  for (const old of await store.list()) if (isExpired(old, Date.now() - keptMs)) await store.delete(old.id);
  const { id, text } = createReusableToken();
  const expires = new Date(Date.now() + ttlMs).toISOString();
  const barred = await findRegistered(client, limits.clusters);
  const hash = hashReusableToken(text);
  await store.create({ id, hash, expires, isRevoked: false, ...limits, uses: [], barred });
  await print(formatManifests([agentSecret(agent.joinSecret, { token: text })]));
  report(
    `Token ${id} enrols up to ${countOf(limits.maxUses, 'new cluster')} named ${limits.clusters.join(', ')} until ${expires}.`,
  );
  if (barred.names.length > 0)
    report(`It does nothing for those that are already registered: ${listSome(barred.names)}`);
  report(`It is shown only now; keep it out of Git. To end it early: kubectl fed token --revoke ${id}`);
}

/** The token must never enrol these, however they leave the fleet later. */
async function findRegistered(client: ApiClient, patterns: string[]): Promise<ReusableToken['barred']> {
  const [clusters, enrolments] = await Promise.all([
    client.resource(memberClusterType).listAll({ metadataOnly: true }),
    listEnrolments(client),
  ]);
  return {
    names: clusters.items.map(({ metadata }) => metadata.name).filter(matcherOf(patterns)),
    clusterUIDs: [...enrolments.values()].flatMap(({ clusterUID }) => clusterUID ?? []),
  };
}

function stateOf(token: ReusableToken): string {
  if (token.isRevoked) return 'Revoked';
  if (isExpired(token, Date.now())) return 'Expired';
  return token.uses.length >= token.maxUses ? 'Spent' : 'Active';
}

export async function listTokens(client: ApiClient, output: 'json' | 'yaml' | undefined): Promise<void> {
  const tokens = await new TokenStore(client).list();
  const items = tokens
    .sort((a, b) => Date.parse(a.expires) - Date.parse(b.expires))
    .map((token) => {
      const { id, expires, clusters, labels, editNamespaces, debugNamespaces = [], maxUses } = token;
      const usedBy = sortedSet(token.uses.map(({ name }) => name));
      return {
        id,
        state: stateOf(token),
        expires,
        clusters,
        labels,
        editNamespaces,
        debugNamespaces,
        maxUses,
        usedBy,
      };
    });
  if (output) return await printList(output, items, {});
  if (items.length === 0) return report('No reusable tokens found.');
  const rows = items.map(({ id, state, usedBy, maxUses, expires, clusters, labels }) => {
    const pairs = Object.entries(labels).map((pair) => pair.join('='));
    const uses = `${usedBy.length}/${maxUses}`;
    return [id, state, uses, expires.replace(/\.\d+/, ''), clusters.join(), pairs.join() || '<none>'];
  });
  const header = ['ID', 'STATE', 'USES', 'EXPIRES', 'CLUSTERS', 'LABELS'];
  await print(alignTable([header, ...rows.map((row) => row.map(formatCell))]));
}

/** Takes an ID, or the token itself, as it may be found after a leak, which in a Secret is base64. No message repeats the text. */
export function readTokenId(text: string): string {
  const id = tokenIdOf(text) ?? tokenIdOf(Buffer.from(text, 'base64').toString()) ?? text;
  if (tokenIdPattern.test(id)) return id;
  refuse('--revoke takes the ID of a reusable token; see: kubectl fed token --list');
}

export async function revokeToken(client: ApiClient, id: string): Promise<void> {
  const token = await new TokenStore(client).update(id, (stored) => ({ ...stored, isRevoked: true }));
  if (!token)
    throw new FedError('NotFound', `there is no reusable token ${id}; see: kubectl fed token --list`);
  await printLine(`Token ${id} is revoked.`);
  const names = sortedSet(token.uses.map(({ name }) => name));
  if (names.length > 0)
    await printLine(
      `The clusters that it enrolled keep their keys until you unjoin them: ${listSome(names)}`,
    );
}
