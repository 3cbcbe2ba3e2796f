/** Recognises the contexts that `kubectl fed kubeconfig` prints, since users point KUBECONFIG at that file. */
import { queryPath } from '../../../shared/api/endpoints.ts';

interface Route {
  controlPlane: string;
  /** Absent for a fleet context. */
  cluster?: string;
}

export function routeOf(server: string): Route | undefined {
  const [controlPlane = '', path = ''] = server.split(`${queryPath}/`);
  const [, kind, name] = /^(fleets|clusters)\/([^/]+)\/proxy\/?$/.exec(path) ?? [];
  return kind ? { controlPlane, cluster: kind === 'clusters' ? name : undefined } : undefined;
}
