import type { Check } from '../../../shared/api/checks.ts';
import type { Clock, Runtime } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { Observer } from '../../../shared/member/observer.ts';
import type { Report } from '../../../shared/tunnel/messages.ts';
import type { Timers } from '../../../shared/tunnel/timers.ts';
import type { Keyring } from '../local/keyring.ts';
import type { MemberApi } from '../local/member-api.ts';
import type { Route } from '../local/settings.ts';
import type { Identity } from './identity.ts';

export interface AgentContext extends Runtime {
  /** Timeouts run on this clock, which leaves out the time in which the agent had no CPU. */
  deadlines: Clock;
  api: MemberApi;
  /** The member's API server as `fed-member`, the account that owns the agent's settings and Leases. */
  own: ApiClient;
  observer: Observer;
  identity: Identity;
  keyring: Keyring;
  timers: Timers;
  stats: AgentStats;
  /** Returns the same object until the stored settings change. */
  route(): Route;
  /** Call it after a failure, since a changed URL, CA, key or proxy may fix that. */
  rereadRoute(): void;
  report(): Report;
  diagnose(signal: AbortSignal): Promise<Check[]>;
}

/** The agent counts in plain numbers, so that only `--metrics-listen` loads a metrics library. */
export class AgentStats {
  active = false;
  tunnelUp = false;
  /** The first tunnel of an active period does not count. */
  reconnects = 0;
  readonly heartbeats = { success: 0, failure: 0 };
  readonly bytes = { sent: 0, received: 0 };
}
