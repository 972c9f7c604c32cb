# promtool test rules deploy/prometheus/alerts_test.yaml
rule_files: [alerts.yaml]

tests:
  - name: healthy traffic, with a stray forgery and a busy consumer, is quiet
    interval: 1m
    input_series:
      - {series: 'onceward_build_info', values: 1x30}
      - {series: 'onceward_database_up', values: 1x30}
      - {series: 'onceward_database_writable', values: 1x30}
      - {series: 'onceward_needs_attention{kind="unavailable"}', values: 0x30}
      - {series: 'onceward_needs_attention{kind="paused"}', values: 1x30}
      - {series: 'onceward_replica_problems{deployment="default"}', values: 0x30}
      - {series: 'onceward_handler_failing{handler="paused"}', values: 0x30}
      - {series: 'onceward_admissions_total{source="a",door="webhook"}', values: 0+100x30}
      - {series: 'onceward_rejections_total{source="a",cause="bad_signature"}', values: 0+1x30}
      - {series: 'onceward_admissions_total{source="a",door="jetstream"}', values: 0+100x30}
      - {series: 'onceward_consumer_lag{source="a"}', values: 50x30}
      - {series: 'onceward_backlog_age_seconds{handler="paused"}', values: 5000x30}
      - {series: 'onceward_handler_paused{handler="paused"}', values: 1x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}

  - name: each trouble fires once, however many replicas report it
    interval: 1m
    input_series:
      - {series: 'onceward_build_info', values: 1x30}
      - {series: 'onceward_dead_letters{instance="1",source="a",handler="h",reason="failed"}', values: 5x30}
      - {series: 'onceward_dead_letters{instance="2",source="a",handler="h",reason="failed"}', values: 5x30}
      - {series: 'onceward_backlog_age_seconds{handler="h"}', values: 0+60x30}
      - {series: 'onceward_handler_paused{handler="h"}', values: 0x30}
      - {series: 'onceward_rejections_total{source="never-admitted",cause="bad_signature"}', values: 0+1x30}
      - {series: 'onceward_admissions_total{source="a",door="jetstream"}', values: 7x30}
      - {series: 'onceward_consumer_lag{source="a"}', values: 0+10x30}
      - {series: 'onceward_database_up{instance="1"}', values: 1x30}
      - {series: 'onceward_database_writable{instance="1"}', values: 0x30}
      - {series: 'onceward_needs_attention{instance="1",kind="unavailable"}', values: 1x30}
      - {series: 'onceward_needs_attention{instance="2",kind="unavailable"}', values: 1x30}
      - {series: 'onceward_replica_problems{instance="1",deployment="default"}', values: 2x30}
      - {series: 'onceward_replica_problems{instance="2",deployment="default"}', values: 2x30}
      - {series: 'onceward_handler_failing{handler="h"}', values: 1x30}
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="OncewardDeadLetters"}', value: 1}
          - {labels: '{alertname="OncewardBacklogOld"}', value: 1}
          - {labels: '{alertname="OncewardSignaturesRejected"}', value: 1}
          - {labels: '{alertname="OncewardConsumerStalled"}', value: 1}
          - {labels: '{alertname="OncewardDatabaseNotWritable"}', value: 1}
          - {labels: '{alertname="OncewardAnswering503"}', value: 1}
          - {labels: '{alertname="OncewardReplicaProblem"}', value: 1}
          - {labels: '{alertname="OncewardHandlerFailing"}', value: 1}
