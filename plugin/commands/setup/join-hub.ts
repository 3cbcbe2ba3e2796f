import type { Enrolment } from '../../../shared/api/enrolment.ts';
import type { MemberClusterSpec } from '../../../shared/api/member-cluster.ts';
import { hub } from '../../../shared/api/names.ts';
import { wordsOf } from '../../../shared/api/rotation.ts';
import type { HubSettings } from '../../../shared/api/settings.ts';
import { FedError, ignoring } from '../../../shared/base/errors.ts';
import { certificatesIn, fingerprintOf } from '../../../shared/base/pem.ts';
import { poll } from '../../../shared/base/runtime.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { refuse } from '../../cli/input.ts';
import type { ControlPlane } from '../../client/hub/control-plane.ts';
import { extractCertificates } from './join-flags.ts';
import type { MemberPlan } from './member-manifests.ts';
import { listEnrolments } from './registration.ts';

/** Long enough for a hub that has just started to publish its CA. A shorter --request-timeout shortens it. */
const caWaitMs = 10_000;

interface HubCa {
  roots: string;
  /** The fingerprints of the roots that rotations have retired. */
  retired: string[];
}

/** What `join` needs to know of the hub. Each part is read when first needed, and once for any number of members. */
export class JoinHub {
  readonly plane: ControlPlane;
  readonly #settings: HubSettings;
  #ca: Promise<HubCa> | undefined;
  #service: Promise<{ clusterUID?: string; url: string } | undefined> | undefined;
  #enrolments: Promise<Map<string, Enrolment>> | undefined;

  constructor(plane: ControlPlane, settings: HubSettings) {
    this.plane = plane;
    this.#settings = settings;
  }

  ca(): Promise<HubCa> {
    return (this.#ca ??= this.#readCa());
  }

  /** Whether the bundle has a root that is or was this hub's. A rotation leaves a member's ConfigMap as it is. */
  async isRootIn(bundle: string | undefined): Promise<boolean> {
    const { roots, retired } = await this.ca();
    const ours = new Set([...certificatesIn(roots).map(fingerprintOf), ...retired]);
    return certificatesIn(bundle).some((pem) => ours.has(fingerprintOf(pem)));
  }

  /** Fills in what a cluster inherits. That is never stored in its spec, so that it follows the next `init`. */
  async plan(name: string, spec: MemberClusterSpec, clusterUID: string | undefined): Promise<MemberPlan> {
    const image = spec.image || this.#settings.image;
    // Neither a proxy nor an agent that runs outside the cluster can reach a Service.
    const mayUseService = clusterUID && image && !spec.httpsProxy;
    const hubUrl =
      spec.hubUrl || (mayUseService && (await this.#serviceUrlFor(clusterUID))) || this.#settings.hubUrl;
    if (!hubUrl) refuse('the agent needs an address for the hub; give --hub-url URL here, or once to init');
    const { roots, retired } = await this.ca();
    // `--hub-ca` may have named the hub's own root. An agent with a new Secret would trust that again.
    const others = certificatesIn(spec.hubCA).filter((pem) => !retired.includes(fingerprintOf(pem)));
    return { ...spec, name, hubUrl, image, ca: roots, hubCA: others.join('') || undefined };
  }

  /** The names whose keys are bound to this cluster. */
  async namesBoundTo(clusterUID: string | undefined): Promise<string[]> {
    const enrolments = await (this.#enrolments ??= listEnrolments(this.plane.client));
    return [...enrolments].filter(([, each]) => each.clusterUID === clusterUID).map(([name]) => name);
  }

  /** The control plane's own agent uses the Service, since a pod often cannot reach its cluster's load balancer. */
  async #serviceUrlFor(clusterUID: string): Promise<string | undefined> {
    const service = await (this.#service ??= this.#findService().catch(ignoring('Forbidden')));
    return service?.clusterUID === clusterUID ? service.url : undefined;
  }

  /** An external hub has no such Service. The hub's certificate always has this host name. */
  async #findService(): Promise<{ clusterUID?: string; url: string } | undefined> {
    const { client } = this.plane;
    const service = await client.resource(builtIn.services, hub.namespace).find(hub.agentsService);
    const port = service?.spec?.ports?.[0]?.port;
    if (!port) return undefined;
    const { metadata } = await client.resource(builtIn.namespaces).get('kube-system');
    const { origin } = new URL(`https://${hub.agentsService}.${hub.namespace}.svc:${port}`);
    return { clusterUID: metadata.uid, url: origin };
  }

  async #readCa(): Promise<HubCa> {
    const { client, timeoutMs } = this.plane;
    const configMaps = client.resource(builtIn.configMaps, hub.namespace);
    const source = `ConfigMap ${hub.namespace}/${hub.ca}`;
    const read = async (): Promise<Record<string, string>> => (await configMaps.find(hub.ca))?.data ?? {};
    const data = await poll(read, (found) => 'ca.crt' in found, Math.min(caWaitMs, timeoutMs));
    const ca = data['ca.crt'];
    if (ca) return { roots: extractCertificates(ca, source), retired: wordsOf(data.retired) };
    throw new FedError(
      'HubDown',
      `the hub has never started, so its CA (${source}) is missing; start the hub, or see: kubectl -n ${hub.namespace} describe pods`,
    );
  }
}
