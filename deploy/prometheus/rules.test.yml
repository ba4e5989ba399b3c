# Run with: promtool test rules rules.test.yml
rule_files: [drift.rules.yml, fleet.rules.yml, health.rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy ToolPulse is quiet, old losses and failures included
    interval: 1m
    input_series:
      - { series: 'up{job="toolpulse"}', values: "1x5 0 0 1x60" }
      - { series: toolpulse_monitor_heartbeat_timestamp_seconds, values: "0+60x70" }
      - { series: 'toolpulse_metrics_source_up{source="monitor"}', values: "1x70" }
      - { series: toolpulse_spool_lag_seconds, values: "30x70" }
      - { series: toolpulse_spool_backlog_bytes, values: "10x70" }
      - { series: toolpulse_spool_limit_bytes, values: "100x70" }
      - { series: 'toolpulse_dropped_total{reason="expired"}', values: "9x70" }
      - { series: 'toolpulse_alerts_failed_total{channel="pagerduty"}', values: "2x70" }
      - { series: 'toolpulse_alerts_oldest_pending_seconds{channel="pagerduty"}', values: "0 60 120 0x67" }
      - { series: toolpulse_ca_expiry_timestamp_seconds, values: "31536000x70" }
      - { series: toolpulse_rules_valid, values: "1x70" }
      - { series: toolpulse_bypassed, values: "1x30 0x40" }
      - { series: 'toolpulse_overflow_total{cap="tools"}', values: "950x70" }
      - { series: 'toolpulse_dropped_total{reason="duplicate_call"}', values: "0+1x70" }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 65m, exp_samples: [] }

  - name: drift names the fields, outlasts a restart, and resolves
    interval: 1m
    input_series:
      - series: toolpulse_alerting_incidents{job="toolpulse", tool="search", environment="prod", host="api.example", severity="page", direct="false"}
        values: "_ 1 1 stale _ 1 stale"
      - series: toolpulse_alerting_incidents{job="toolpulse", tool="paged already", environment="prod", severity="page", direct="true"}
        values: "1x10"
      - series: toolpulse_alerting_findings{job="toolpulse", tool="search", environment="prod", kind="type", field="results[*].rank", severity="page"}
        values: "_ 1 1 stale _ 1 stale"
      - series: toolpulse_alerting_findings{job="toolpulse", tool="search", environment="prod", kind="error_rate", severity="page"}
        values: "_ 1 1 stale _ 1 stale"
      - series: toolpulse_metrics_source_up{job="toolpulse", source="incidents"}
        values: "1 1 1 stale _ 1 1 1"
    alert_rule_test:
      - { alertname: ToolPulseDrift, eval_time: 0m }
      - alertname: ToolPulseDrift
        eval_time: 1m
        exp_alerts:
          - exp_labels: { job: toolpulse, tool: search, environment: prod, host: api.example, severity: page }
            exp_annotations:
              summary: "search changed: error_rate, type of results[*].rank"
              description: Open the ToolPulse dashboard, or run `toolpulse incidents`.
      - { alertname: ToolPulseDrift, eval_time: 6m }
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS{alertname="ToolPulseDrift"}[10m]))
        eval_time: 7m
        exp_samples: [{ value: 5 }]

  - name: down, or gone from the targets
    interval: 1m
    input_series:
      - { series: 'up{job="toolpulse", instance="a"}', values: "1 0x4 stale" }
    promql_expr_test:
      - expr: &firing count without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: [{ labels: '{alertname="ToolPulseDown", job="toolpulse", instance="a", severity="page"}', value: 1 }]
      - expr: *firing
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="ToolPulseDown", job="toolpulse", severity="page"}', value: 1 }]

  - name: a stopped monitor, with its spool filling
    interval: 1m
    input_series:
      - { series: 'up{job="toolpulse"}', values: "1x20" }
      - { series: 'toolpulse_monitor_heartbeat_timestamp_seconds{instance="a"}', values: "0x20" }
      - { series: 'toolpulse_metrics_source_up{instance="b", source="monitor"}', values: "0x20" }
      - { series: toolpulse_spool_lag_seconds, values: "0+60x20" }
      - { series: toolpulse_spool_backlog_bytes, values: "0+7x20" }
      - { series: toolpulse_spool_limit_bytes, values: "100x20" }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m, exp_samples: [] }
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="ToolPulseMonitorDown", instance="a", severity="page"}', value: 1 }
          - { labels: '{alertname="ToolPulseMonitorDown", instance="b", source="monitor", severity="page"}', value: 1 }
          - { labels: '{alertname="ToolPulseBehind", severity="warning"}', value: 1 }
          - { labels: '{alertname="ToolPulseSpoolFilling", severity="warning"}', value: 1 }

  - name: the first loss for a new reason, stuck and refused alerts, and a bad edit
    interval: 1m
    input_series:
      - { series: 'up{job="toolpulse"}', values: "1x90" }
      - { series: 'toolpulse_dropped_total{reason="other"}', values: "0x90" }
      - { series: 'toolpulse_dropped_total{reason="expired"}', values: "_x5 3x85" }
      - { series: 'toolpulse_alerts_oldest_pending_seconds{channel="team.slack"}', values: "0+60x10 0x80" }
      - { series: 'toolpulse_alerts_failed_total{channel="pagerduty"}', values: "0x5 1x85" }
      - { series: toolpulse_rules_valid, values: "0x10 1x80" }
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - { labels: '{alertname="ToolPulseDropping", severity="warning"}', value: 1 }
          - { labels: '{alertname="ToolPulseDeliveryFailing", channel="team.slack", severity="warning"}', value: 1 }
          - { labels: '{alertname="ToolPulseDeliveryFailing", channel="pagerduty", severity="page"}', value: 1 }
          - { labels: '{alertname="ToolPulseRulesInvalid", severity="warning"}', value: 1 }
      - { expr: *firing, eval_time: 80m, exp_samples: [] }

  - name: the first call past a cap warns, until an hour has gone without one
    interval: 1m
    input_series:
      - { series: 'up{job="toolpulse"}', values: "1x80" }
      - { series: 'toolpulse_overflow_total{instance="a", cap="other"}', values: "0x80" }
      - { series: 'toolpulse_overflow_total{instance="a", cap="tools"}', values: "_x5 1x75" }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m, exp_samples: [] }
      - expr: *firing
        eval_time: 7m
        exp_samples: [{ labels: '{alertname="ToolPulseOverflowing", instance="a", severity="warning"}', value: 1 }]
      - { expr: *firing, eval_time: 70m, exp_samples: [] }

  - name: a CA with 20 days left warns, and one with 2 pages
    interval: 1m
    input_series:
      - { series: 'up{job="toolpulse"}', values: "1x2" }
      - { series: 'toolpulse_ca_expiry_timestamp_seconds{instance="a"}', values: "1728000x2" }
      - { series: 'toolpulse_ca_expiry_timestamp_seconds{instance="b"}', values: "172800x2" }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - { labels: '{alertname="ToolPulseCaExpiring", instance="a", severity="warning"}', value: 1 }
          - { labels: '{alertname="ToolPulseCaExpiring", instance="b", severity="warning"}', value: 1 }
          - { labels: '{alertname="ToolPulseCaExpiring", instance="b", severity="page"}', value: 1 }

  - name: a bypass that was left on
    interval: 1m
    input_series:
      - { series: 'up{job="toolpulse"}', values: "1x70" }
      - { series: toolpulse_bypassed, values: "1x70" }
    promql_expr_test:
      - expr: *firing
        eval_time: 61m
        exp_samples: [{ labels: '{alertname="ToolPulseBypassed", severity="warning"}', value: 1 }]

  - name: a fleet that loses one monitor only warns
    interval: 1m
    input_series:
      - { series: 'up{job="toolpulse", instance="a"}', values: "1x10" }
      - { series: 'up{job="toolpulse", instance="b"}', values: "0x10" }
      - { series: 'toolpulse_fleet_connected{instance="a"}', values: "1x10" }
      - { series: 'toolpulse_fleet_partition_owned{instance="a", partition="0"}', values: "0 1x9" }
      - { series: 'toolpulse_fleet_lag_seconds{instance="a", partition="0"}', values: "10x10" }
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: [{ labels: '{alertname="ToolPulseFleetMonitorLost", instance="b", job="toolpulse", severity="warning"}', value: 1 }]

  - name: a fleet without NATS pages once
    interval: 1m
    input_series:
      - { series: 'up{job="toolpulse", instance="a"}', values: "1x15" }
      - { series: 'toolpulse_fleet_connected{instance="a"}', values: "0x15" }
      - { series: 'toolpulse_fleet_partition_owned{instance="a", partition="0"}', values: "0x15" }
      - { series: 'toolpulse_fleet_partition_owned{instance="a", partition="1"}', values: "0x15" }
      - { series: 'toolpulse_fleet_lag_seconds{instance="a", partition="0"}', values: "0+60x15" }
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="ToolPulseFleetUnowned", severity="page"}', value: 1 }
          - { labels: '{alertname="ToolPulseFleetBehind", severity="warning"}', value: 1 }
          - { labels: '{alertname="ToolPulseFleetMonitorLost", instance="a", severity="warning"}', value: 1 }
