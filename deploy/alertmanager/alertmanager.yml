route:
  receiver: warnings
  group_by: ["..."]
  group_wait: 0s # ToolPulse has waited for its evidence already
  group_interval: 1m
  repeat_interval: 12h
  routes:
    # Prometheus has an alert for each tool, so those on one host are made one page here.
    - matchers: [severity="page", alertname="ToolPulseDrift", host!=""]
      group_by: [alertname, environment, host]
      receiver: pagerduty
    - matchers: [severity="page"]
      receiver: pagerduty

inhibit_rules:
  - source_matchers: [alertname="ToolPulseMonitorDown"]
    target_matchers: [alertname=~"ToolPulseBehind|ToolPulseDeliveryFailing"]
    equal: [job, instance]
  - source_matchers: [alertname="ToolPulseCaExpiring", severity="page"]
    target_matchers: [alertname="ToolPulseCaExpiring", severity="warning"]
    equal: [job, instance]

receivers:
  - name: pagerduty
    pagerduty_configs:
      - routing_key_file: /run/secrets/pagerduty_key
        severity: critical
        description: >-
          {{ with .Alerts.Firing }}{{ if gt (len .) 1 }}{{ len . }} tools on {{ $.GroupLabels.host }},
          among them {{ end }}{{ (index . 0).Annotations.summary }}{{ end }}
        client: ToolPulse
        client_url: "{{ (index .Alerts 0).GeneratorURL }}"

  # Add your chat or ticket integration. Until then, warnings only show on Alertmanager's own page.
  - name: warnings
