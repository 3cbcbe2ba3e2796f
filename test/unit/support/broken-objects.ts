/** Objects as controllers and kubelets leave them, with times counted back from `now`. */
export function objectsAt(now: number) {
  const ago = (seconds: number) => new Date(now - seconds * 1000).toISOString().replace(/\.\d+/, '');
  const condition = (type: string, status: string, seconds: number, more = {}) => ({
    type,
    status,
    lastTransitionTime: ago(seconds),
    ...more,
  });
  const container = (state: object, more = {}) => ({
    name: 'app',
    image: 'app:1',
    imageID: '',
    ready: false,
    restartCount: 0,
    state,
    ...more,
  });
  const ownedBy = (kind: string, name: string, labels = {}) => ({
    labels,
    ownerReferences: [{ apiVersion: 'apps/v1', kind, name, uid: name, controller: true }],
  });
  const object = (
    apiVersion: string,
    kind: string,
    { name = 'web', metadata = {}, spec = {}, status = {} },
  ) => ({
    apiVersion,
    kind,
    metadata: { name, namespace: 'shop', generation: 1, creationTimestamp: ago(86_400), ...metadata },
    spec,
    status,
  });
  return {
    ago,
    condition,
    container,
    ownedBy,
    object,
    ofDeployment: (name: string, hash: string) =>
      ownedBy('ReplicaSet', `${name}-${hash}`, { 'pod-template-hash': hash }),
    running: (seconds: number) => ({ running: { startedAt: ago(seconds) } }),
    waiting: (reason: string, message?: string) => ({ waiting: { reason, message } }),
    /** A run of `ranFor` seconds that ended `seconds` ago. */
    ended: (exitCode: number, seconds: number, ranFor = 1, reason = 'Error') => ({
      terminated: { exitCode, reason, startedAt: ago(seconds + ranFor), finishedAt: ago(seconds) },
    }),
    /** A pod of a day that has not been ready for `unreadyFor` seconds, unless `status` says otherwise. */
    pod: (
      containerStatuses: object[],
      { name = 'web-1', unreadyFor = 300, metadata = {}, spec = {}, status = {} } = {},
    ) =>
      object('v1', 'Pod', {
        name,
        metadata,
        spec: { containers: [{ name: 'app', image: 'app:1' }], ...spec },
        status: {
          phase: 'Running',
          startTime: ago(86_400),
          conditions: [condition('Ready', 'False', unreadyFor)],
          containerStatuses,
          ...status,
        },
      }),
  };
}
