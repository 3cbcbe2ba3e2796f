import { type Lease, microTimeNow, type ObjectMeta } from './objects.ts';

interface LeaseClaim {
  name: string;
  /** Absent from a Lease that was released. */
  holder?: string;
  /** When the holder took the Lease, as a `MicroTime`. */
  acquireTime?: string;
  annotations?: Record<string, string>;
}

interface StoredClaim extends Omit<LeaseClaim, 'acquireTime'> {
  resourceVersion?: string;
  /** On the holder's wall clock, or 0 if the Lease does not say. */
  renewedAtMs: number;
}

/** The Lease, renewed now. It keeps the `stored` metadata, so saving it is conditional on that `resourceVersion`. */
export function encodeLease(
  { name, holder, acquireTime, annotations }: LeaseClaim,
  durationMs: number,
  stored?: Partial<ObjectMeta>,
): Lease {
  return {
    metadata: { ...stored, name, annotations },
    spec: {
      holderIdentity: holder,
      leaseDurationSeconds: durationMs / 1000,
      acquireTime,
      renewTime: microTimeNow(),
    },
  };
}

export function decodeLease({ metadata, spec = {} }: Lease): StoredClaim {
  const { name, resourceVersion, annotations } = metadata;
  const { holderIdentity: holder, renewTime = '' } = spec;
  return { name, resourceVersion, annotations, holder, renewedAtMs: Date.parse(renewTime) || 0 };
}
