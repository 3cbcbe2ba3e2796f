# A Prometheus rule file. With the Prometheus Operator, it is the `spec` of a PrometheusRule.
groups:
  - name: kubectl-fed
    rules:
      # The rules below are silent while this one fires, since their series are gone too.
      - alert: FedHubAbsent
        expr: absent(fed_hub_info)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No hub is scraped, so nothing is known about the fleet.
          description: 'Run: kubectl get pods -n fed-system'
      # A replica that is killed leaves its clusters unowned for under 20 s.
      - alert: FedClustersUnowned
        expr: max(fed_hub_unowned_clusters) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} clusters have no owner that every hub replica can reach.'
          description: 'Run: kubectl fed hubs'
      # An overloaded hub names no new fault of any member.
      - alert: FedHubOverloaded
        expr: max(max_over_time(fed_hub_loop_delay_seconds[2m])) >= 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A hub replica is short of CPU, so clusters that fail are Unknown and not down.
          description: Give the hub more CPU or more replicas.
      # Only its owner reports a cluster's state, so a replica that is not scraped silences the rules below.
      - alert: FedClustersUnmonitored
        expr: max(fed_hub_clusters) - (count(count by (member) (fed_hub_cluster_state)) or vector(0)) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No scraped hub replica reports the state of {{ $value }} clusters.
          description: Compare kubectl fed hubs with the targets of Prometheus.
      # Not by state, so that an outage whose cause changes stays one alert.
      - alert: FedClusterDown
        expr: max by (member) (fed_hub_cluster_state{state=~"TunnelDown|APIServerDown|Offline|Unknown"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.member }} serves no data.'
          description: 'Run: kubectl fed diagnose {{ $labels.member }}'
      - alert: FedClusterDegraded
        expr: max by (member) (fed_hub_cluster_state{state="Degraded"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.member }} serves data, but may not come back if its tunnel closes.'
          description: 'Run: kubectl fed diagnose {{ $labels.member }}'
      - alert: FedClusterNeverConnected
        expr: max by (member) (fed_hub_cluster_state{state="Pending"}) == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: No agent of {{ $labels.member }} has ever connected.
          description: 'Run: kubectl fed diagnose {{ $labels.member }}'
      # A rollout of the hub or the agents opens a few. A balancer that cuts every minute opens 30 for each agent.
      - alert: FedTunnelFlapping
        expr: sum by (member) (increase(fed_hub_cluster_tunnels_opened_total[30m])) > 20
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The tunnels of {{ $labels.member }} keep reconnecting.
          description: 'Run: kubectl fed diagnose {{ $labels.member }}'
      # Health cannot see this: the probe succeeds, while real lists time out or are refused.
      - alert: FedClusterMissingFromAnswers
        expr: |
          sum by (member) (rate(fed_hub_cluster_answers_total{coverage="missing"}[10m]))
            / sum by (member) (rate(fed_hub_cluster_answers_total[10m])) > 0.5
          and max by (member) (fed_hub_cluster_state{state="Ready"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.member }} is Ready, but missing from most answers.'
          description: 'Run: kubectl fed get pods -A --clusters {{ $labels.member }}'
      - alert: FedCacheNearlyFull
        expr: max(fed_hub_cache_bytes / fed_hub_cache_limit_bytes) > 0.9
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The hub may drop last-known data to make room.
          description: Repeat kubectl fed init with a larger --cache-size, or a shorter --remember.
      # Not by reason, so that a fault whose cause changes stays one alert. A store at its limit is no fault.
      - alert: FedStoreFailing
        expr: max(fed_hub_store_problem{reason=~"BadConfig|NoKey|Unavailable|Full|NotMirrored"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A hub replica cannot save or mirror last-known data, so a restart may lose it.
          description: 'Run: kubectl fed hubs'
      - alert: FedStoreDataLost
        expr: max by (reason) (fed_hub_store_problem{reason=~"UnknownKey|CorruptFile"}) == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: 'The hub has stored files that it cannot open ({{ $labels.reason }}), so history may have gaps.'
          description: 'Run: kubectl fed hubs'
