# promtool test rules prometheus-rules.test.yml
rule_files:
  - prometheus-rules.yml

tests:
  - interval: 1m
    input_series:
      - series: 'up{job="settlewatch",instance="a"}'
        values: 1x4 0 1x4 0x10
    alert_rule_test:
      - {alertname: SettlewatchDown, eval_time: 6m, exp_alerts: []}
      - alertname: SettlewatchDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: critical}
            exp_annotations:
              summary: settlewatch cannot be scraped, so refunds may be going unwatched.
              runbook: docs/runbook.md#settlewatchdown

  - interval: 1m
    input_series:
      - series: 'up{job="other"}'
        values: 1x5
    alert_rule_test:
      - alertname: SettlewatchDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: critical}
            exp_annotations:
              summary: settlewatch cannot be scraped, so refunds may be going unwatched.
              runbook: docs/runbook.md#settlewatchdown

  - interval: 1m
    input_series:
      - series: 'settlewatch_lag_seconds{job="settlewatch",instance="a"}'
        values: 2x9 400+60x10
    alert_rule_test:
      - {alertname: SettlewatchLagging, eval_time: 14m, exp_alerts: []}
      - alertname: SettlewatchLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: critical}
            exp_annotations:
              summary: settlewatch is more than five minutes behind the chain, or has never read it.
              runbook: docs/runbook.md#settlewatchlagging

  - interval: 1m
    input_series:
      - series: 'settlewatch_lag_seconds{job="settlewatch",instance="a"}'
        values: NaN NaN NaN NaN NaN NaN
    alert_rule_test:
      - {alertname: SettlewatchLagging, eval_time: 4m, exp_alerts: []}
      - alertname: SettlewatchLagging
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: critical}
            exp_annotations:
              summary: settlewatch is more than five minutes behind the chain, or has never read it.
              runbook: docs/runbook.md#settlewatchlagging

  - interval: 1m
    input_series:
      - series: 'settlewatch_node_up{job="settlewatch",instance="a",node="node 1"}'
        values: 1x30
      - series: 'settlewatch_node_up{job="settlewatch",instance="a",node="node 2"}'
        values: 1x4 0x25
    alert_rule_test:
      - {alertname: SettlewatchNodeDown, eval_time: 14m, exp_alerts: []}
      - alertname: SettlewatchNodeDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: warning, node: node 2}
            exp_annotations:
              summary: node 2 has been failing for ten minutes.
              runbook: docs/runbook.md#settlewatchnodedown

  - interval: 1m
    input_series:
      - series: 'settlewatch_rpc_requests_total{job="settlewatch",instance="a",node="node 1",method="eth_getLogs",result="ok"}'
        values: 0+100x70
      - series: 'settlewatch_rpc_requests_total{job="settlewatch",instance="a",node="node 1",method="eth_getLogs",result="timeout"}'
        values: 0+10x30 400+100x39
    alert_rule_test:
      - {alertname: SettlewatchNodeErrors, eval_time: 35m, exp_alerts: []}
      - alertname: SettlewatchNodeErrors
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: settlewatch, instance: a, severity: warning, node: node 1}
            exp_annotations:
              summary: Over a fifth of the calls to node 1 fail.
              runbook: docs/runbook.md#settlewatchnodeerrors

  - interval: 1m
    input_series:
      - series: 'settlewatch_history_unknown_addresses{job="settlewatch",instance="a"}'
        values: 0x39 2x40
    alert_rule_test:
      - {alertname: SettlewatchHistoryUnknown, eval_time: 69m, exp_alerts: []}
      - alertname: SettlewatchHistoryUnknown
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: warning}
            exp_annotations:
              summary: No node serves the history of some addresses, so their refunds cannot be judged.
              runbook: docs/runbook.md#settlewatchhistoryunknown

  - interval: 1m
    input_series:
      - series: 'settlewatch_repaired_transfers_total{job="settlewatch",instance="a"}'
        values: 3x69 4x10
    alert_rule_test:
      - {alertname: SettlewatchTransfersRepaired, eval_time: 69m, exp_alerts: []}
      - alertname: SettlewatchTransfersRepaired
        eval_time: 71m
        exp_alerts:
          - exp_labels: {job: settlewatch, instance: a, severity: warning}
            exp_annotations:
              summary: A second look found that a node had given a wrong answer.
              runbook: docs/runbook.md#settlewatchtransfersrepaired

  - interval: 1m
    input_series:
      - series: 'settlewatch_alerts_open{job="settlewatch",instance="a",kind="refund_missing",severity="critical"}'
        values: 1x1450
      - series: 'settlewatch_alerts_open{job="settlewatch",instance="a",kind="payment_late",severity="info"}'
        values: 1x1450
    alert_rule_test:
      - {alertname: SettlewatchCriticalAlertsOpen, eval_time: 23h, exp_alerts: []}
      - alertname: SettlewatchCriticalAlertsOpen
        eval_time: 24h
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: warning, kind: refund_missing}
            exp_annotations:
              summary: Critical refund_missing alerts have been open for a day.
              runbook: docs/runbook.md#settlewatchcriticalalertsopen

  - interval: 1m
    input_series:
      - series: 'settlewatch_refunds_lost_tokens{job="settlewatch",instance="a",asset="USDC"}'
        values: 250x59 0x9 50x10
      - series: 'settlewatch_refunds_loss_written_off_tokens{job="settlewatch",instance="a",asset="USDC"}'
        values: 0x59 250x20
    alert_rule_test:
      - {alertname: SettlewatchRefundsLost, eval_time: 69m, exp_alerts: []}
      - alertname: SettlewatchRefundsLost
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: warning, asset: USDC}
            exp_annotations:
              summary: More refunded USDC is stranded or misdirected than an hour ago.
              runbook: docs/runbook.md#settlewatchrefundslost

  - interval: 1m
    input_series:
      - series: 'settlewatch_delivery_delay_seconds{job="settlewatch",instance="a",channel="slack 1"}'
        values: 0+60x20
      - series: 'settlewatch_delivery_delay_seconds{job="settlewatch",instance="a",channel="email 1"}'
        values: 10x20
    alert_rule_test:
      - {alertname: SettlewatchDeliveriesDelayed, eval_time: 15m, exp_alerts: []}
      - alertname: SettlewatchDeliveriesDelayed
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: critical, channel: slack 1}
            exp_annotations:
              summary: Alerts for slack 1 have waited for over ten minutes.
              runbook: docs/runbook.md#settlewatchdeliveriesdelayed

  - interval: 1m
    input_series:
      - series: 'settlewatch_deliveries_failed{job="settlewatch",instance="a",channel="slack 1"}'
        values: 0x4 2x5
    alert_rule_test:
      - {alertname: SettlewatchDeliveriesFailed, eval_time: 4m, exp_alerts: []}
      - alertname: SettlewatchDeliveriesFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: critical, channel: slack 1}
            exp_annotations:
              summary: slack 1 has refused alerts, which wait for a replay.
              runbook: docs/runbook.md#settlewatchdeliveriesfailed

  - interval: 1m
    input_series:
      - series: 'settlewatch_api_requests_total{job="settlewatch",instance="a",route="/v1/orders",status="422"}'
        values: 0+100x50
      - series: 'settlewatch_api_requests_total{job="settlewatch",instance="a",route="/v1/orders",status="503"}'
        values: 0+1x20 70+50x29
    alert_rule_test:
      - {alertname: SettlewatchApiErrors, eval_time: 25m, exp_alerts: []}
      - alertname: SettlewatchApiErrors
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: settlewatch, instance: a, severity: critical}
            exp_annotations:
              summary: Over a twentieth of API requests fail on the server.
              runbook: docs/runbook.md#settlewatchapierrors

  # Two instances. One of them is down, and the other takes over.
  - interval: 1m
    input_series:
      - series: 'up{job="settlewatch",instance="a",pod="one"}'
        values: 1x4 0x20
      - series: 'up{job="settlewatch",instance="b",pod="two"}'
        values: 1x25
      - series: 'settlewatch_leader{job="settlewatch",instance="a",pod="one"}'
        values: 1x4 stale
      - series: 'settlewatch_leader{job="settlewatch",instance="b",pod="two"}'
        values: 0x5 1x13 0x5
    alert_rule_test:
      - {alertname: SettlewatchDown, eval_time: 15m, exp_alerts: []}
      - {alertname: SettlewatchInstanceDown, eval_time: 14m, exp_alerts: []}
      - alertname: SettlewatchInstanceDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: settlewatch, instance: a, pod: one, severity: warning}
            exp_annotations:
              summary: a cannot be scraped, while another instance can.
              runbook: docs/runbook.md#settlewatchinstancedown
      - {alertname: SettlewatchNoLeader, eval_time: 4m, exp_alerts: []}
      - {alertname: SettlewatchNoLeader, eval_time: 21m, exp_alerts: []}
      - alertname: SettlewatchNoLeader
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: critical}
            exp_annotations:
              summary: No instance leads, so the chain is not being followed.
              runbook: docs/runbook.md#settlewatchnoleader

  # The leader changes at 60m, and one scrape finds none. Waits go on, and comparisons reach across.
  - interval: 15s
    input_series:
      - series: 'settlewatch_history_unknown_addresses{job="settlewatch",instance="a"}'
        values: 0x159 2x79 stale
      - series: 'settlewatch_history_unknown_addresses{job="settlewatch",instance="b"}'
        values: _x241 2x60
      - series: 'settlewatch_refunds_lost_tokens{job="settlewatch",instance="a",asset="USDC"}'
        values: 250x239 stale
      - series: 'settlewatch_refunds_lost_tokens{job="settlewatch",instance="b",asset="USDC"}'
        values: _x241 250x19 300x40
      - series: 'settlewatch_refunds_loss_written_off_tokens{job="settlewatch",instance="a",asset="USDC"}'
        values: 0x239 stale
      - series: 'settlewatch_refunds_loss_written_off_tokens{job="settlewatch",instance="b",asset="USDC"}'
        values: _x241 0x60
    alert_rule_test:
      - alertname: SettlewatchHistoryUnknown
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: warning}
            exp_annotations:
              summary: No node serves the history of some addresses, so their refunds cannot be judged.
              runbook: docs/runbook.md#settlewatchhistoryunknown
      - {alertname: SettlewatchRefundsLost, eval_time: 64m, exp_alerts: []}
      - alertname: SettlewatchRefundsLost
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: settlewatch, severity: warning, asset: USDC}
            exp_annotations:
              summary: More refunded USDC is stranded or misdirected than an hour ago.
              runbook: docs/runbook.md#settlewatchrefundslost
