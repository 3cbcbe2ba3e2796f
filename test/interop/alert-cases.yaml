# For `promtool test rules`. One sample a minute; each check lists every alert that fires at that time.
rule_files: [../../manifests/monitoring/alerts.yaml]
tests:
  - name: the hub restarts, and later goes for good
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1 1 stale 1 1 1 stale' }
    promql_expr_test:
      - { eval_time: 3m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - { eval_time: 7m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 8m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedHubAbsent",alertstate="firing",severity="critical"}
            value: 1
  - name: an outage changes its cause and ends, and another cluster only blips
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_cluster_state{member="a",state="TunnelDown"}', values: '0 1 1 0 0 0' }
      - { series: 'fed_hub_cluster_state{member="a",state="Offline"}', values: '0 0 0 1 1 0' }
      - { series: 'fed_hub_cluster_state{member="b",state="APIServerDown"}', values: '0 1 0 0 0 0' }
    promql_expr_test:
      - { eval_time: 2m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 3m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedClusterDown",alertstate="firing",severity="critical",member="a"}
            value: 1
      - { eval_time: 5m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
  - name: a cluster stays Degraded
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_cluster_state{member="a",state="Degraded"}', values: '1x20' }
      - { series: 'fed_hub_cluster_state{member="b",state="Degraded"}', values: '0x20' }
    promql_expr_test:
      - { eval_time: 9m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 10m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedClusterDegraded",alertstate="firing",severity="warning",member="a"}
            value: 1
  - name: a cluster never connects
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_cluster_state{member="a",state="Pending"}', values: '1x70' }
    promql_expr_test:
      - { eval_time: 59m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 60m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedClusterNeverConnected",alertstate="firing",severity="warning",member="a"}
            value: 1
  - name: one tunnel is cut every minute, and another sees two rollouts
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_cluster_tunnels_opened_total{member="a"}', values: '0+1x40' }
      - { series: 'fed_hub_cluster_tunnels_opened_total{member="b"}', values: '2x10 4x10 2x20' }
    promql_expr_test:
      - { eval_time: 15m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 35m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedTunnelFlapping",alertstate="firing",severity="warning",member="a"}
            value: 1
  - name: one Ready cluster misses most lists, and another a few
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_cluster_state{member="a",state="Ready"}', values: '1x30' }
      - { series: 'fed_hub_cluster_state{member="b",state="Ready"}', values: '1x30' }
      - { series: 'fed_hub_cluster_answers_total{member="a",coverage="missing"}', values: '0+9x30' }
      - { series: 'fed_hub_cluster_answers_total{member="a",coverage="fresh"}', values: '0+1x30' }
      - { series: 'fed_hub_cluster_answers_total{member="b",coverage="missing"}', values: '0+1x30' }
      - { series: 'fed_hub_cluster_answers_total{member="b",coverage="fresh"}', values: '0+9x30' }
    promql_expr_test:
      - { eval_time: 10m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 20m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedClusterMissingFromAnswers",alertstate="firing",severity="warning",member="a"}
            value: 1
  - name: a replica stalls once, and is later starved for good
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_loop_delay_seconds', values: '0 4 0x7 3x10' }
    promql_expr_test:
      - { eval_time: 7m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - { eval_time: 14m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 15m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedHubOverloaded",alertstate="firing",severity="warning"}
            value: 1
  - name: the cache fills
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_cache_bytes', values: '50x9 95x50' }
      - { series: 'fed_hub_cache_limit_bytes', values: '100x60' }
    promql_expr_test:
      - { eval_time: 39m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 40m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedCacheNearlyFull",alertstate="firing",severity="warning"}
            value: 1
  - name: a replica is replaced, and later one of two cannot reach the other
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_unowned_clusters{pod="a"}', values: '0 4 0 0 4 4 4 0' }
      - { series: 'fed_hub_unowned_clusters{pod="b"}', values: '0x7' }
    promql_expr_test:
      - { eval_time: 1m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - { eval_time: 5m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 6m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedClustersUnowned",alertstate="firing",severity="critical"}
            value: 1
      - { eval_time: 7m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
  - name: one replica of two is no longer scraped
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_clusters{pod="a"}', values: '2x20' }
      - { series: 'fed_hub_cluster_state{pod="a",member="a",state="Ready"}', values: '1x20' }
      - { series: 'fed_hub_cluster_state{pod="a",member="a",state="Offline"}', values: '0x20' }
      - { series: 'fed_hub_cluster_state{pod="b",member="b",state="Ready"}', values: '1x9 stale' }
    promql_expr_test:
      - { eval_time: 14m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 15m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedClustersUnmonitored",alertstate="firing",severity="warning"}
            value: 1
  - name: a cluster that is down moves to a replica that cannot judge it
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_cluster_state{pod="a",member="a",state="Offline"}', values: '1 1 stale' }
      - { series: 'fed_hub_cluster_state{pod="b",member="a",state="Unknown"}', values: '_ _ 1 1' }
    promql_expr_test:
      - eval_time: 2m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedClusterDown",alertstate="firing",severity="critical",member="a"}
            value: 1
  - name: one replica's store fails for changing causes and recovers, and another's only blips at its limit
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_store_problem{pod="a",reason="Unavailable"}', values: '1 1 0x20' }
      - { series: 'fed_hub_store_problem{pod="a",reason="Full"}', values: '0 0 1 1 0x20' }
      - { series: 'fed_hub_store_problem{pod="a",reason="NotMirrored"}', values: '0 0 0 0 1 1 0x20' }
      - { series: 'fed_hub_store_problem{pod="b",reason="Unavailable"}', values: '0x9 1 1 0x20' }
      - { series: 'fed_hub_store_bytes{pod="b"}', values: '100x90' }
      - { series: 'fed_hub_store_limit_bytes{pod="b"}', values: '100x90' }
    promql_expr_test:
      - { eval_time: 4m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 5m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedStoreFailing",alertstate="firing",severity="warning"}
            value: 1
      - { eval_time: 6m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - { eval_time: 11m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
  - name: a key is lost until it is restored, and a file is corrupt
    interval: 1m
    input_series:
      - { series: 'fed_hub_info', values: '1x90' }
      - { series: 'fed_hub_store_problem{pod="a",reason="UnknownKey"}', values: '1x9 0x40' }
      - { series: 'fed_hub_store_problem{pod="b",reason="UnknownKey"}', values: '1x9 0x40' }
      - { series: 'fed_hub_store_problem{pod="b",reason="CorruptFile"}', values: '0x19 1x30' }
    promql_expr_test:
      - eval_time: 9m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedStoreDataLost",alertstate="firing",severity="warning",reason="UnknownKey"}
            value: 1
      - { eval_time: 15m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 21m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="FedStoreDataLost",alertstate="firing",severity="warning",reason="CorruptFile"}
            value: 1
