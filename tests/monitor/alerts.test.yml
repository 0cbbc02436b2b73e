# Run by test_exporter.py through `promtool test rules`.
rule_files: [../../docker/monitoring/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'draftwise_deployment_status{deployment="chat",status="harmful"}', values: 0x1 1x6 0x80}
      - {series: 'draftwise_deployment_status{deployment="code",status="suboptimal"}', values: 1x90}
      - {series: 'draftwise_deployment_status{deployment="close",status="suboptimal"}', values: 1x90}
      - {series: 'draftwise_deployment_status{deployment="chat",status="error"}', values: 0x90}
      - {series: 'draftwise_deployment_status{deployment="typo",status="error"}', values: 1x90}
      - {series: 'draftwise_deployment_failing{deployment="code"}', values: 1x90}
      - {series: 'draftwise_deployment_failing{deployment="close"}', values: 0x90}
      - {series: 'draftwise_speedup_over_current{deployment="code"}', values: 1.25x90}
      - {series: 'draftwise_speedup_over_current{deployment="close"}', values: 1.05x90}
      - {series: 'draftwise_deployment_warning{deployment="chat",code="acceptance_drift"}', values: _x2 1x88}
      - {series: 'draftwise_deployment_warning{deployment="code",code="metrics_stale"}', values: 1x90}
      - {series: 'draftwise_deployment_warning{deployment="close",code="metrics_mismatch"}', values: 1x24}
      - {series: draftwise_monitor_last_success_timestamp_seconds, values: 0+300x12 3600x12}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5m}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - &drift
            labels: ALERTS{alertname="DraftwiseAcceptanceDrift",alertstate="firing",code="acceptance_drift",deployment="chat",severity="info"}
            value: 1
      - expr: ALERTS{alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - *drift
          - labels: ALERTS{alertname="DraftwiseSpeculationHarmful",alertstate="firing",deployment="chat",severity="critical",status="harmful"}
            value: 1
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 100m, exp_samples: [*drift]}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 115m
        exp_samples:
          - *drift
          - &stale
            labels: ALERTS{alertname="DraftwiseMonitorStale",alertstate="firing",severity="warning"}
            value: 1
      # By now the series of the last success is absent, and the rollout of `close` has ended.
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5h
        exp_samples:
          - *drift
          - *stale
          - labels: ALERTS{alertname="DraftwiseDeploymentNotAssessed",alertstate="firing",deployment="typo",severity="warning"}
            value: 1
          - labels: ALERTS{alertname="DraftwiseDeploymentNotAssessed",alertstate="firing",deployment="code",severity="warning"}
            value: 1
    alert_rule_test:
      - alertname: DraftwiseBetterSettingAvailable
        eval_time: 6h
        exp_alerts:
          - exp_labels: {deployment: code, severity: warning}
            exp_annotations:
              summary: code could be 1.25 times as fast.
              description: Run draftwise monitor --write, and review the edit.
