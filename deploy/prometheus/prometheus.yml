global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - health.rules.yml
  - drift.rules.yml
  - fleet.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: toolpulse # ToolPulseDown looks for this name
    authorization:
      credentials_file: /run/secrets/scrape_token
    static_configs:
      - targets: ["toolpulse:9470"]
