import { parse } from 'yaml';
import agentsServiceYaml from '../../../manifests/hub/agents-service.yaml?raw';
import apiServiceYaml from '../../../manifests/hub/api-service.yaml?raw';
import crdYaml from '../../../manifests/hub/crd.yaml?raw';
import deploymentYaml from '../../../manifests/hub/deployment.yaml?raw';
import budgetYaml from '../../../manifests/hub/disruption-budget.yaml?raw';
import namespacePolicyYaml from '../../../manifests/hub/namespace-policy.yaml?raw';
import namespaceYaml from '../../../manifests/hub/namespace.yaml?raw';
import placementCrdYaml from '../../../manifests/hub/placement-crd.yaml?raw';
import placementPolicyYaml from '../../../manifests/hub/placement-policy.yaml?raw';
import rbacYaml from '../../../manifests/hub/rbac.yaml?raw';
import serviceYaml from '../../../manifests/hub/service.yaml?raw';
import settingsYaml from '../../../manifests/hub/settings.yaml?raw';
import { annotationsOf, apiPortOf, kubeletPort, servicePortOf } from './hub-network.ts';
import { type InitSettings, splitAddress } from './hub-settings.ts';
import { volumeLimitOf } from './hub-store.ts';
import { parseManifests, settingsData, type SetupObject, withImage, type Workload } from './manifests.ts';

export interface HubManifests {
  /** Everything but the APIService, in the order to apply it. */
  base: SetupObject[];
  apiService: SetupObject;
  /** These three are in `base` unless the hub is external. */
  deployment: SetupObject;
  agentsService: SetupObject;
  budget: SetupObject;
}

type AgentsService = Required<SetupObject<{ type: string; ports: [{ port: number }] }>>;
type HubDeployment = Workload & { spec: { strategy: { rollingUpdate: object } } };

/** `placements` is false for a control plane that has no admission policies. */
export function renderHub(settings: InitSettings, placements = true): HubManifests {
  const service = parse(serviceYaml) as SetupObject;
  const agentsService = parse(agentsServiceYaml) as AgentsService;
  const deployment = parse(deploymentYaml) as HubDeployment;
  const namespace = parse(namespaceYaml) as SetupObject;
  const budget = parse(budgetYaml) as SetupObject;
  const apiService = parse(apiServiceYaml) as Required<SetupObject<{ service: { port: number } }>>;
  // The policy goes first, so that no Placement is ever stored unchecked.
  const placementYaml = placements ? [placementPolicyYaml, placementCrdYaml] : [];
  // This policy goes last, because an API server that does not find the CRD it refers to waits 30 s to try again.
  const lastYaml = placements ? [namespacePolicyYaml] : [];
  const base = [namespace, ...[crdYaml, ...placementYaml, rbacYaml, ...lastYaml].flatMap(parseManifests)];
  base.push({ ...(parse(settingsYaml) as SetupObject), data: settingsData(settings) }, service);

  if (settings.externalHub) {
    const { host, port } = splitAddress(settings.externalHub);
    service.spec = { type: 'ExternalName', externalName: host };
    apiService.spec.service.port = port;
  } else if (settings.image) {
    exposeService(agentsService, settings);
    setApiPort(deployment, apiPortOf(settings));
    if (settings.storeSize) setStoreSize(deployment, settings.storeSize);
    if (settings.hostNetwork) useHostNetwork(deployment, namespace);
    base.push(agentsService, withImage(deployment, settings.image), budget);
  }
  return { base, apiService, deployment, agentsService, budget };
}

function exposeService({ metadata, spec }: AgentsService, settings: InitSettings): void {
  if (settings.expose === 'loadbalancer') spec.type = 'LoadBalancer';
  if (settings.serviceAnnotations) metadata.annotations = annotationsOf(settings);
  spec.ports[0].port = servicePortOf(settings);
}

function setApiPort(deployment: Workload, port: number): void {
  for (const container of deployment.spec.template.spec.containers) {
    container.args = container.args?.map((arg) => arg.replace(`:${kubeletPort}`, `:${port}`));
    for (const each of container.ports ?? []) if (each.name === 'api') each.containerPort = port;
  }
}

function setStoreSize(deployment: Workload, size: string): void {
  const { containers, volumes = [] } = deployment.spec.template.spec;
  for (const variable of containers.flatMap(({ env = [] }) => env))
    if (variable.name === 'FED_STORE_SIZE') variable.value = size;
  for (const volume of volumes) volume.emptyDir = { sizeLimit: volumeLimitOf(size) };
}

function useHostNetwork({ spec }: HubDeployment, { metadata }: SetupObject): void {
  Object.assign(spec.template.spec, { hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' });
  // Two replicas cannot share a node's ports, so a surge would need a third node.
  spec.strategy.rollingUpdate = { maxSurge: 0, maxUnavailable: 1 };
  // No stricter level of Pod Security allows the host's network.
  metadata.labels = { ...metadata.labels, 'pod-security.kubernetes.io/enforce': 'privileged' };
}
