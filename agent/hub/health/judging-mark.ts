import { hub } from '../../../shared/api/names.ts';
import { hasCode } from '../../../shared/fed-error.ts';
import type { ApiClient } from '../../../shared/kube/api-client.ts';
import { persist, type Runtime } from '../../../shared/runtime.ts';
import { sleep } from '../../../shared/time/clock.ts';

// One Lease says when a hub last judged, so that the next can tell from when the stored states prove nothing.
const name = 'fed-hub-judging';
const path = `/apis/coordination.k8s.io/v1/namespaces/${hub.namespace}/leases/${name}`;
/** A gap in the history begins up to this long before the hub really stopped. */
const renewEveryMs = 5000;

/** In wall time. Zero if no hub has left a mark. */
export function readJudgingMark(api: ApiClient, runtime: Runtime): Promise<number> {
  return persist(runtime, `reading the Lease ${name}`, async () => {
    try {
      const { spec } = await api.json<{ spec?: { renewTime?: string } }>({ path, signal: runtime.signal });
      return spec?.renewTime ? Date.parse(spec.renewTime) : 0;
    } catch (error) {
      // A hub that may not read it must still serve. Its renewals log the refusal.
      if (hasCode(error, 'NotFound', 'Forbidden')) return 0;
      throw error;
    }
  });
}

/** Rejects when the runtime's signal aborts. */
export async function renewJudgingMark(api: ApiClient, runtime: Runtime): Promise<never> {
  const { clock, signal } = runtime;
  for (;;) {
    // Waits first, so that the gap before this hub is stored before its mark is lost.
    await sleep(clock, renewEveryMs, signal);
    await persist(runtime, `renewing the Lease ${name}`, () =>
      api.json({
        method: 'PATCH',
        path,
        query: { fieldManager: hub.name, force: true },
        headers: { 'content-type': 'application/apply-patch+yaml' },
        body: {
          apiVersion: 'coordination.k8s.io/v1',
          kind: 'Lease',
          metadata: { name },
          // A Lease's times must have microseconds.
          spec: { renewTime: new Date().toISOString().replace('Z', '000Z') },
        },
        signal,
      }),
    );
  }
}
