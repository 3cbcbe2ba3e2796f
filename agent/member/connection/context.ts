import type { Runtime } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { Observer } from '../../../shared/member/observer.ts';
import type { Report } from '../../../shared/tunnel/messages.ts';
import type { Timers } from '../../../shared/tunnel/timers.ts';
import type { MemberApi } from '../local/member-api.ts';
import type { Route } from '../local/settings.ts';
import type { Identity } from './identity.ts';

/** What the agent's loops share. */
export interface AgentContext extends Runtime {
  api: MemberApi;
  /** Its API server, as `fed-member`. */
  own: ApiClient;
  observer: Observer;
  identity: Identity;
  timers: Timers;
  stats: AgentStats;
  /** The same object until the stored settings change. */
  route(): Route;
  /** After a failure, since a changed URL, CA or proxy may mend it. */
  rereadRoute(): void;
  readJoinToken(): Promise<string | undefined>;
  report(): Report;
}

/** What an agent counts, as plain numbers, so that only `--metrics-listen` loads a metrics library. */
export class AgentStats {
  active = false;
  tunnelUp = false;
  /** Tunnels that were opened after the first of an active spell. */
  reconnects = 0;
  readonly heartbeats = { success: 0, failure: 0 };
  readonly bytes = { sent: 0, received: 0 };
}
