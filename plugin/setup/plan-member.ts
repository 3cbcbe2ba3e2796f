import type { MemberClusterSpec } from '../../shared/api/member-cluster.ts';
import { hub } from '../../shared/api/names.ts';
import type { HubSettings } from '../../shared/api/settings.ts';
import { FedError } from '../../shared/fed-error.ts';
import { type DataObject, dataPath } from '../../shared/kube/objects.ts';
import type { ControlPlane } from '../control-plane.ts';
import { refuse } from './check-input.ts';
import { extractCertificates } from './extract-certificates.ts';
import { poll } from './poll.ts';
import type { MemberPlan } from './render-member.ts';

/** Enough for a hub that was started just before. A shorter --request-timeout shortens it. */
const caWaitMs = 10_000;

/** Fills in what a cluster inherits. That is never stored in its spec, so that it follows the next `init`. */
export async function planMember(
  { client, timeoutMs }: ControlPlane,
  name: string,
  spec: MemberClusterSpec,
  settings: HubSettings,
): Promise<MemberPlan> {
  const hubUrl = spec.hubUrl || settings.hubUrl;
  if (!hubUrl) refuse('the agent needs an address for the hub; give --hub-url URL here, or once to init');
  const path = dataPath('configmaps', hub.namespace, hub.ca);
  const source = `ConfigMap ${hub.namespace}/${hub.ca}`;
  const ca = await poll(
    async () => (await client.find<DataObject>(path))?.data?.['ca.crt'],
    Math.min(caWaitMs, timeoutMs),
  );
  if (!ca) {
    throw new FedError(
      'HubDown',
      `the hub has never started, so its CA (${source}) is missing; start the hub, or see: kubectl -n ${hub.namespace} describe pods`,
    );
  }
  return { ...spec, name, hubUrl, image: spec.image || settings.image, ca: extractCertificates(ca, source) };
}
