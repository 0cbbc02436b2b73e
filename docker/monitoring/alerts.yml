# Alert rules for the metrics of `draftwise monitor --listen`.
groups:
  - name: draftwise
    rules:
      - alert: DraftwiseSpeculationHarmful
        expr: draftwise_deployment_status{status="harmful"} == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.deployment }} is slower than it would be without speculation."
          description: Run draftwise monitor for the cause, and add --write for the edit.
      - alert: DraftwiseBetterSettingAvailable
        expr: >-
          draftwise_speedup_over_current
          and on (job, instance, deployment) draftwise_deployment_failing == 1
          and on (job, instance, deployment) draftwise_deployment_status{status="suboptimal"} == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.deployment }} could be {{ $value | printf "%.2f" }} times as fast.'
          description: Run draftwise monitor --write, and review the edit.
      - alert: DraftwiseAcceptanceDrift
        expr: draftwise_deployment_warning{code="acceptance_drift"} == 1
        labels: {severity: info}
        annotations:
          summary: "The acceptance length of {{ $labels.deployment }} has changed."
          description: Check whether the traffic, the model or the drafter changed.
      - alert: DraftwiseDeploymentNotAssessed
        expr: >-
          max by (job, instance, deployment) (
            draftwise_deployment_status{status=~"error|unknown|cannot_start"}
            or draftwise_deployment_warning{code=~"metrics_mismatch|metrics_missing|metrics_stale"}
          ) == 1
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.deployment }} has no verdict on its current metrics."
          description: Run draftwise monitor for the cause.
      - alert: DraftwiseMonitorStale
        expr: >-
          time() - draftwise_monitor_last_success_timestamp_seconds > 1800
          or absent(draftwise_monitor_last_success_timestamp_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Draftwise's verdicts are missing, or over 30 minutes old.
          description: Check that draftwise monitor runs and is scraped, and read its log.
