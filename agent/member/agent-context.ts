import type { Runtime } from '../../shared/base/runtime.ts';
import type { ApiClient } from '../../shared/kube/client.ts';
import type { Observer } from '../../shared/member/observer.ts';
import type { Report } from '../../shared/tunnel/messages.ts';
import type { Timers } from '../../shared/tunnel/timers.ts';
import type { AgentStats } from './agent-stats.ts';
import type { Route } from './agent-store.ts';
import type { Identity } from './identity.ts';
import type { MemberApi } from './member-api.ts';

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
