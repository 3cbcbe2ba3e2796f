/** API paths for tests, written out so that they do not depend on the product's resource types. */
import { apiServiceName } from '../../shared/api/endpoints.ts';
import { apiVersion } from '../../shared/api/names.ts';

export const memberClustersPath = `/apis/${apiVersion}/memberclusters`;

export const definitionsPath = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

export function placementPath(namespace: string, name?: string): string {
  return `/apis/${apiVersion}/namespaces/${namespace}/placements${name === undefined ? '' : `/${name}`}`;
}

export const apiServicePath = `/apis/apiregistration.k8s.io/v1/apiservices/${apiServiceName}`;

export const profilesPath = '/apis/multicluster.x-k8s.io/v1alpha1/namespaces/fed-system/clusterprofiles';

export function dataPath(resource: 'secrets' | 'configmaps', namespace: string, name?: string): string {
  return `/api/v1/namespaces/${namespace}/${resource}${name === undefined ? '' : `/${name}`}`;
}
