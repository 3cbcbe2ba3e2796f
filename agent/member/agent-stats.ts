/** What an agent counts, as plain numbers, so that only `--metrics-listen` loads a metrics library. */
export class AgentStats {
  active = false;
  tunnelUp = false;
  /** Tunnels that were opened after the first of an active spell. */
  reconnects = 0;
  readonly heartbeats = { success: 0, failure: 0 };
  readonly bytes = { sent: 0, received: 0 };
}
