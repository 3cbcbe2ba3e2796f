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
import { type InitSettings, splitAddress } from './hub-settings.ts';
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

/** `placements` is false for a control plane that has no admission policies. */
export function renderHub(settings: InitSettings, placements = true): HubManifests {
  const service = parse(serviceYaml) as SetupObject;
  const agentsService = parse(agentsServiceYaml) as Required<SetupObject<{ type: string }>>;
  const deployment = parse(deploymentYaml) as Workload;
  const budget = parse(budgetYaml) as SetupObject;
  const apiService = parse(apiServiceYaml) as Required<SetupObject<{ service: { port: number } }>>;
  // The policy goes first, so that no Placement is ever stored unchecked.
  const placementYaml = placements ? [placementPolicyYaml, placementCrdYaml] : [];
  // This policy goes last, because an API server that does not find the CRD it refers to waits 30 s to try again.
  const lastYaml = placements ? [namespacePolicyYaml] : [];
  const base = [namespaceYaml, crdYaml, ...placementYaml, rbacYaml, ...lastYaml].flatMap(parseManifests);
  base.push({ ...(parse(settingsYaml) as SetupObject), data: settingsData(settings) }, service);

  if (settings.externalHub) {
    const { host, port } = splitAddress(settings.externalHub);
    service.spec = { type: 'ExternalName', externalName: host };
    apiService.spec.service.port = port;
  } else if (settings.image) {
    if (settings.expose === 'loadbalancer') agentsService.spec.type = 'LoadBalancer';
    base.push(agentsService, withImage(deployment, settings.image), budget);
  }
  return { base, apiService, deployment, agentsService, budget };
}
