apiVersion: 1
providers:
  - name: ToolPulse
    type: file
    options:
      path: /etc/grafana/dashboards
