import type { Api } from './create-api.ts';

const roles = '/apis/rbac.authorization.k8s.io/v1/clusterroles';

/** Fills the built-in roles once, as kube-controller-manager would. Each of them includes the one before. */
export async function aggregateRoles(api: Api): Promise<void> {
  for (const name of ['view', 'edit', 'admin']) {
    const selector = encodeURIComponent(`rbac.authorization.k8s.io/aggregate-to-${name}=true`);
    const { items } = await api.get(`${roles}?labelSelector=${selector}`);
    await api.patch(`${roles}/${name}`, { rules: items.flatMap((role: { rules: object[] }) => role.rules) });
  }
}
