# Tools' incidents, for teams that page through Prometheus. ToolPulse has already weighed the evidence, so
# there is no threshold and no `for`.
groups:
  - name: toolpulse-drift
    rules:
      # direct="false" leaves out what ToolPulse sends to PagerDuty or Alertmanager by itself.
      # The ALERTS term keeps an alert firing while ToolPulse can't be read; a restart would otherwise
      # resolve it and page again.
      - alert: ToolPulseDrift
        expr: |
          group by (job, tool, environment, host, severity) (
            toolpulse_alerting_incidents{direct="false"} > 0
            or (
              ALERTS{alertname="ToolPulseDrift", alertstate="firing"}
              unless on (job) toolpulse_metrics_source_up{source="incidents"} == 1
            )
          )
        annotations:
          summary: >-
            {{ $labels.tool }} changed
            {{- range $i, $finding := printf
            "group by (kind, field) (toolpulse_alerting_findings{job=%q, tool=%q, environment=%q, severity=%q})"
            $labels.job $labels.tool $labels.environment $labels.severity | query | sortByLabel "kind" }}
            {{- if lt $i 5 }}{{ if $i }},{{ else }}:{{ end }} {{ $finding.Labels.kind }}
            {{- with $finding.Labels.field }} of {{ . }}{{ end }}{{ end }}{{ end }}
          description: Open the ToolPulse dashboard, or run `toolpulse incidents`.
