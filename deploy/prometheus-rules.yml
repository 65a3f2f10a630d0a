# docs/runbook.md has an entry for each rule. prometheus-rules.test.yml tests them.
# Only the leader gives gauges. Rules on them drop `instance` and `pod`, and look back over the gap that a change of
# leader leaves, so that an alert lasts through it.
groups:
  - name: settlewatch
    rules:
      - alert: SettlewatchDown
        expr: max without (instance, pod) (up{job="settlewatch"}) == 0 or absent(up{job="settlewatch"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "settlewatch cannot be scraped, so refunds may be going unwatched."
          runbook: docs/runbook.md#settlewatchdown

      - alert: SettlewatchInstanceDown
        expr: up{job="settlewatch"} == 0 and ignoring (instance, pod) up{job="settlewatch"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped, while another instance can."
          runbook: docs/runbook.md#settlewatchinstancedown

      - alert: SettlewatchNoLeader
        expr: max without (instance, pod) (settlewatch_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No instance leads, so the chain is not being followed."
          runbook: docs/runbook.md#settlewatchnoleader

      - alert: SettlewatchLagging
        # The lag is NaN, which differs from itself, until a first block has been read.
        expr: |
          max without (instance, pod) (
            last_over_time(settlewatch_lag_seconds[1m]) > 300 or settlewatch_lag_seconds != settlewatch_lag_seconds
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "settlewatch is more than five minutes behind the chain, or has never read it."
          runbook: docs/runbook.md#settlewatchlagging

      - alert: SettlewatchNodeDown
        expr: max without (instance, pod) (last_over_time(settlewatch_node_up[1m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has been failing for ten minutes."
          runbook: docs/runbook.md#settlewatchnodedown

      - alert: SettlewatchNodeErrors
        expr: |
          sum without (method, result) (rate(settlewatch_rpc_requests_total{result!="ok"}[10m]))
          / sum without (method, result) (rate(settlewatch_rpc_requests_total[10m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the calls to {{ $labels.node }} fail."
          runbook: docs/runbook.md#settlewatchnodeerrors

      - alert: SettlewatchHistoryUnknown
        expr: max without (instance, pod) (last_over_time(settlewatch_history_unknown_addresses[1m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "No node serves the history of some addresses, so their refunds cannot be judged."
          runbook: docs/runbook.md#settlewatchhistoryunknown

      - alert: SettlewatchTransfersRepaired
        expr: increase(settlewatch_repaired_transfers_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A second look found that a node had given a wrong answer."
          runbook: docs/runbook.md#settlewatchtransfersrepaired

      - alert: SettlewatchCriticalAlertsOpen
        expr: max without (instance, pod) (last_over_time(settlewatch_alerts_open{severity="critical"}[1m])) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "Critical {{ $labels.kind }} alerts have been open for a day."
          runbook: docs/runbook.md#settlewatchcriticalalertsopen

      - alert: SettlewatchRefundsLost
        # What is written off still counts, so that a write-off hides no new loss.
        expr: |
          max without (instance, pod) (
            last_over_time(settlewatch_refunds_lost_tokens[1m])
            + last_over_time(settlewatch_refunds_loss_written_off_tokens[1m])
          ) > max without (instance, pod) (
            last_over_time(settlewatch_refunds_lost_tokens[1m] offset 1h)
            + last_over_time(settlewatch_refunds_loss_written_off_tokens[1m] offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: "More refunded {{ $labels.asset }} is stranded or misdirected than an hour ago."
          runbook: docs/runbook.md#settlewatchrefundslost

      - alert: SettlewatchDeliveriesDelayed
        expr: max without (instance, pod) (last_over_time(settlewatch_delivery_delay_seconds[1m])) > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Alerts for {{ $labels.channel }} have waited for over ten minutes."
          runbook: docs/runbook.md#settlewatchdeliveriesdelayed

      - alert: SettlewatchDeliveriesFailed
        expr: max without (instance, pod) (last_over_time(settlewatch_deliveries_failed[1m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.channel }} has refused alerts, which wait for a replay."
          runbook: docs/runbook.md#settlewatchdeliveriesfailed

      - alert: SettlewatchApiErrors
        expr: |
          sum without (route, status) (rate(settlewatch_api_requests_total{status=~"5.."}[5m]))
          / sum without (route, status) (rate(settlewatch_api_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Over a twentieth of API requests fail on the server."
          runbook: docs/runbook.md#settlewatchapierrors
