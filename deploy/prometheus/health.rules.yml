# ToolPulse itself. It can't report these on its own, so load them whichever way drift is paged.
groups:
  - name: toolpulse-health
    rules:
      - alert: ToolPulseDown
        expr: (up{job="toolpulse"} == 0 unless on () toolpulse_fleet_connected == 1) or absent(up{job="toolpulse"})
        for: 3m
        labels:
          severity: page
        annotations:
          summary: ToolPulse can't be scraped
          description: Check that it runs, and that the scrape token is right. Agents may be without their proxy.

      - alert: ToolPulseMonitorDown
        expr: |
          time() - toolpulse_monitor_heartbeat_timestamp_seconds > 60
          or ignoring (source) toolpulse_metrics_source_up{source="monitor"} == 0
        for: 3m
        labels:
          severity: page
        annotations:
          summary: ToolPulse's monitor has stopped, so no tool is watched
          description: Traffic still flows, and waits in the spool. Read its log, and check its disk.

      - alert: ToolPulseBehind
        expr: toolpulse_spool_lag_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: ToolPulse is {{ $value | humanizeDuration }} behind its traffic
          description: Alerts come that much later. Give the monitor more CPU, or pass busy hosts through.

      # Only losses that an operator can mend; odd traffic, such as a request never answered, is no alert.
      # Summed first: a reason's series only appears with its first loss, which increase() would miss.
      - alert: ToolPulseDropping
        expr: |
          increase(
            sum without (reason) (
              toolpulse_dropped_total{reason=~"other|full|queue_full|expired|disk_error|torn|unknown_version|capture_error|bad_record|unknown_kind|unencodable|ship_refused|stream_expired"}
            )[15m:1m]
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: ToolPulse is losing calls
          description: The reason label of toolpulse_dropped_total says why. Agents' traffic is not affected.

      # Summed for the same reason: the series of the cap "other" is there from the start.
      - alert: ToolPulseOverflowing
        expr: increase(sum without (cap) (toolpulse_overflow_total)[1h:1m]) > 0
        labels:
          severity: warning
        annotations:
          summary: ToolPulse has more tools or fields than its caps allow, so some are not watched
          description: Run `toolpulse tools` to see which cap. Name or ignore tools by rule, or raise the cap.

      # A full spool's losses are only counted once the monitor reads that far.
      - alert: ToolPulseSpoolFilling
        expr: toolpulse_spool_backlog_bytes / toolpulse_spool_limit_bytes > 0.8
        labels:
          severity: warning
        annotations:
          summary: ToolPulse's spool is {{ $value | humanizePercentage }} full
          description: Once it is full, calls are dropped. Get the monitor going, or raise spool.max_megabytes.

      - alert: ToolPulseDeliveryFailing
        expr: |
          toolpulse_alerts_oldest_pending_seconds > 300
          or increase(toolpulse_alerts_failed_total[1h]) > 0
        labels:
          severity: '{{ if match "(^|[.])slack$" $labels.channel }}warning{{ else }}page{{ end }}'
        annotations:
          summary: ToolPulse can't deliver alerts to {{ $labels.channel }}
          description: Run `toolpulse alert status` for the error, and `toolpulse incidents` for what was missed.

      - alert: ToolPulseCaExpiring
        expr: toolpulse_ca_expiry_timestamp_seconds - time() < 30 * 86400
        labels:
          severity: warning
        annotations:
          summary: The proxy's CA expires within 30 days
          description: Renew it, and give agents the new one.

      - alert: ToolPulseCaExpiring
        expr: toolpulse_ca_expiry_timestamp_seconds - time() < 3 * 86400
        labels:
          severity: page
        annotations:
          summary: The proxy's CA expires within 3 days
          description: Agents' HTTPS calls will then fail. Renew it, and give agents the new one.

      - alert: ToolPulseBypassed
        expr: toolpulse_bypassed == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: ToolPulse's bypass has been on for an hour, so no tool is watched
          description: End it with `toolpulse bypass off`.

      - alert: ToolPulseRulesInvalid
        expr: toolpulse_rules_valid == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: ToolPulse can't load its edited settings, baselines or contracts
          description: Run `toolpulse config check`.
