# A fleet of monitors. On a single machine these never fire.
groups:
  - name: toolpulse-fleet
    rules:
      - alert: ToolPulseFleetUnowned
        expr: count(sum by (partition) (toolpulse_fleet_partition_owned) == 0)
        for: 3m
        labels:
          severity: page
        annotations:
          summary: No monitor holds {{ $value }} of ToolPulse's partitions, so their tools are not watched
          description: Traffic still flows, and waits. Check NATS and the shared storage, and read the monitors' logs.

      - alert: ToolPulseFleetBehind
        expr: max(min by (partition) (toolpulse_fleet_lag_seconds)) > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A partition of ToolPulse's fleet is {{ $value | humanizeDuration }} behind
          description: Alerts come that much later. `toolpulse fleet status` says which, and who holds it.

      - alert: ToolPulseFleetMonitorLost
        expr: toolpulse_fleet_connected == 0 or (up{job="toolpulse"} == 0 and on () toolpulse_fleet_connected == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A monitor of ToolPulse's fleet is down, or can't reach NATS
          description: The others take its partitions. Read its log.
