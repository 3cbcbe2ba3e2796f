import { FedError } from '../../shared/base/errors.ts';
import { flagName, type Flags } from '../cli/command.ts';
import type { selectionOptions } from '../cli/options.ts';

export type DirectFlags = Flags<typeof selectionOptions>;

const ownLogin = 'it would send one login to every cluster; give each context its user in the kubeconfig';
const ownServer = "it describes one server; set that in the context's cluster in the kubeconfig";

const refusals: [keyof DirectFlags, why: string][] = [
  ['context', 'it names the control plane, and none is used; add the name to --contexts, or leave it out'],
  ['clusters', 'both choose the clusters; put the names in --contexts'],
  ['clusterSelector', 'contexts have no labels; choose by name, with --contexts and --exclude-clusters'],
  ['user', ownLogin],
  ['token', ownLogin],
  ['clientCertificate', ownLogin],
  ['clientKey', ownLogin],
  ['cluster', "it would send every context's login to one cluster; choose with --contexts alone"],
  ['server', "it would send every context's login to one server; choose with --contexts alone"],
  ['certificateAuthority', ownServer],
  ['tlsServerName', ownServer],
  ['insecureSkipTlsVerify', ownServer],
];

/** Refuses the flags that are about one cluster, so that none is ignored and no login goes astray. */
export function checkFlags(flags: DirectFlags): void {
  for (const [key, why] of refusals) {
    if (flags[key] === undefined || flags[key] === false) continue;
    throw new FedError('Usage', `--${flagName(key)} does not go with --contexts: ${why}`);
  }
}
