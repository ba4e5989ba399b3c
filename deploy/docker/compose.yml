# Fill in .env (see .env.example), then: docker compose up --build --detach
# ToolPulse hands incidents to Alertmanager, Prometheus watches ToolPulse, and only Alertmanager pages.
name: toolpulse

services:
  toolpulse:
    image: toolpulse:0.1.0
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    environment:
      TOOLPULSE_PROXY__HOST: 0.0.0.0
      TOOLPULSE_PROXY__CREDENTIALS: agent:${PROXY_PASSWORD:?set it in .env}
      TOOLPULSE_WEB__HOST: 0.0.0.0
      TOOLPULSE_WEB__URL: http://localhost:9470
      TOOLPULSE_WEB__TOKENS__SCRAPE: ${SCRAPE_TOKEN:?set it in .env}
      TOOLPULSE_WEB__TOKENS__READ: ${READ_TOKEN:?set it in .env}
      TOOLPULSE_WEB__TOKENS__WRITE: ${WRITE_TOKEN:?set it in .env}
      TOOLPULSE_WEB__TOKENS__INGEST: ${INGEST_TOKEN:-}
      TOOLPULSE_ALERTS__ALERTMANAGER__URLS: '["http://alertmanager:9093"]'
    ports: ["127.0.0.1:8470:8470", "127.0.0.1:9470:9470"]
    volumes: ["toolpulse:/data"]
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    stop_grace_period: 60s # longer than proxy.drain_seconds and the monitor's last commit
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [scrape_token]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes: ["../alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    secrets: [pagerduty_key]
    ports: ["127.0.0.1:9093:9093"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
    volumes:
      - ../grafana/datasources.yml:/etc/grafana/provisioning/datasources/toolpulse.yml:ro
      - ../grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/toolpulse.yml:ro
      - ../grafana/toolpulse.json:/etc/grafana/dashboards/toolpulse.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

secrets:
  scrape_token:
    environment: SCRAPE_TOKEN
  pagerduty_key:
    environment: PAGERDUTY_KEY

volumes:
  toolpulse:
  prometheus:
  alertmanager:
  grafana:
