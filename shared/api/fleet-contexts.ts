/**
 * The contexts that span the fleet, with the NAME of each one's path, `/fleets/NAME/proxy`. Kubeconfigs hold these
 * paths, so a path never changes its meaning: 0.1.0 printed `strict` as the context `fleet-strict`.
 */
export const fleetContexts = { fleet: 'all', 'fleet-strict': 'live', 'fleet-informer': 'strict' } as const;

export type FleetContext = keyof typeof fleetContexts;

export function fleetContextAt(pathName: string | undefined): FleetContext | undefined {
  return (Object.keys(fleetContexts) as FleetContext[]).find(
    (context) => fleetContexts[context] === pathName,
  );
}
