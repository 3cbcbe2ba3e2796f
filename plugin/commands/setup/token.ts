import { parseDuration } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { flagName, type Flags } from '../../cli/command.ts';
import { checkName, refuse } from '../../cli/input.ts';
import { type Outcome, print, report } from '../../cli/results.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import { defaultTokenTtl, type tokenOptions } from './command.ts';
import { requireHubSettings } from './hub-settings.ts';
import { formatManifests } from './manifests.ts';
import { findCluster, mintToken } from './registration.ts';
import { issueToken, listTokens, readLimits, readTokenId, revokeToken } from './reusable-token.ts';

type TokenFlags = Flags<typeof tokenOptions>;

/** A year is long enough for a device to be shipped. */
const maxTtlHours = 8760;

/** The command's forms. All but the first are flags, since any word may be a cluster's name. */
type Form = 'NAME' | '--reusable' | '--list' | '--revoke';

const formsOfFlag: [keyof TokenFlags, Form[]][] = [
  ['ttl', ['NAME', '--reusable']],
  ['clusters', ['--reusable']],
  ['labels', ['--reusable']],
  ['editNamespaces', ['--reusable']],
  ['debugNamespaces', ['--reusable']],
  ['maxUses', ['--reusable']],
  ['output', ['--list']],
];

export async function runToken(flags: TokenFlags, [name]: string[]): Promise<Outcome> {
  const act = planToken(flags, name);
  await using controlPlane = await openControlPlane(flags);
  await requireHubSettings(controlPlane);
  await act(controlPlane.client);
  return { coverage: 'none' };
}

/** Checks the command line, and returns what to do with the control plane. */
function planToken(flags: TokenFlags, name: string | undefined): (client: ApiClient) => Promise<void> {
  const { reusable, list, revoke } = flags;
  const given = {
    NAME: name !== undefined,
    '--reusable': reusable,
    '--list': list,
    '--revoke': revoke !== undefined,
  };
  const [form, other] = (Object.keys(given) as Form[]).filter((each) => given[each]);
  if (!form) refuse('token needs NAME, --reusable, --list or --revoke ID; see: kubectl fed token --help');
  if (other) refuse(`${form} and ${other} do not go together; see: kubectl fed token --help`);
  for (const [key, forms] of formsOfFlag) {
    if (flags[key] !== undefined && !forms.includes(form))
      refuse(`--${flagName(key)} goes only with ${forms.join(' or ')}; see: kubectl fed token --help`);
  }
  if (list) return (client) => listTokens(client, flags.output);
  if (revoke !== undefined) {
    const id = readTokenId(revoke);
    return (client) => revokeToken(client, id);
  }
  const ttlMs = readTtl(flags.ttl);
  if (name !== undefined) {
    checkName(name, 'cluster');
    return (client) => issueOneTimeToken(client, name, ttlMs);
  }
  const limits = readLimits(flags);
  return (client) => issueToken(client, limits, ttlMs);
}

function readTtl(ttl = defaultTokenTtl): number {
  const ttlMs = parseDuration(ttl, '--ttl');
  if (ttlMs > 0 && ttlMs <= maxTtlHours * 3_600_000) return ttlMs;
  refuse(`--ttl must be above 0 and at most ${maxTtlHours}h, not ${ttl}`);
}

async function issueOneTimeToken(client: ApiClient, name: string, ttlMs: number): Promise<void> {
  if (!(await findCluster(client, name))) {
    const orList = name === 'list' ? '; for the reusable tokens, run: kubectl fed token --list' : '';
    throw new FedError(
      'UnknownCluster',
      `there is no cluster ${name}; apply its MemberCluster first, or run: kubectl fed join ${name}${orList}`,
    );
  }
  const { secret, expires } = await mintToken(client, name, ttlMs, 'keep');
  await print(formatManifests([secret]));
  report(`Apply this in ${name} before ${expires}. It works once, and earlier tokens no longer do.`);
}
