# A whole fleet on one machine, to try it: three NATS servers, two monitors and a proxy.
# Fill in .env (see .env.example), then: docker compose up --build --detach
name: toolpulse-fleet

x-nats: &nats
  image: nats:2.10-alpine
  command: [--config, /etc/nats/nats.conf]
  restart: unless-stopped

x-nats-password: &nats-password ${NATS_PASSWORD:?set it in .env}

x-toolpulse: &toolpulse
  image: toolpulse:0.1.0
  tmpfs: [/tmp]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  stop_grace_period: 60s
  restart: unless-stopped

x-fleet: &fleet
  TOOLPULSE_FLEET__SERVERS: '["nats://nats-0.nats:4222", "nats://nats-1.nats:4222", "nats://nats-2.nats:4222"]'
  TOOLPULSE_FLEET__ALLOW_PLAINTEXT: "true" # this network is the machine's own
  TOOLPULSE_FLEET__USER: toolpulse
  TOOLPULSE_FLEET__PASSWORD: *nats-password
  TOOLPULSE_FLEET__MASK_KEY: ${MASK_KEY:?set it in .env}

x-monitor: &monitor
  <<: *toolpulse
  command: [monitor]
  healthcheck: { disable: true } # the image's own asks the proxy
  environment:
    <<: *fleet
    TOOLPULSE_FLEET__FOLDER: /fleet
    TOOLPULSE_WEB__HOST: 0.0.0.0
    TOOLPULSE_WEB__URL: http://localhost:9470
    TOOLPULSE_WEB__TOKENS__SCRAPE: ${SCRAPE_TOKEN:?set it in .env}
    TOOLPULSE_WEB__TOKENS__READ: ${READ_TOKEN:?set it in .env}
    TOOLPULSE_WEB__TOKENS__WRITE: ${WRITE_TOKEN:?set it in .env}
    TOOLPULSE_ALERTS__PAGERDUTY__ROUTING_KEY: ${PAGERDUTY_KEY:?set it in .env}

services:
  nats-0:
    <<: *nats
    environment: { NATS_NAME: nats-0, NATS_PASSWORD: *nats-password }
    networks: { default: { aliases: [nats-0.nats] } }
    volumes: ["./nats.conf:/etc/nats/nats.conf:ro", "nats-0:/data"]
  nats-1:
    <<: *nats
    environment: { NATS_NAME: nats-1, NATS_PASSWORD: *nats-password }
    networks: { default: { aliases: [nats-1.nats] } }
    volumes: ["./nats.conf:/etc/nats/nats.conf:ro", "nats-1:/data"]
  nats-2:
    <<: *nats
    environment: { NATS_NAME: nats-2, NATS_PASSWORD: *nats-password }
    networks: { default: { aliases: [nats-2.nats] } }
    volumes: ["./nats.conf:/etc/nats/nats.conf:ro", "nats-2:/data"]

  monitor-0:
    <<: *monitor
    ports: ["127.0.0.1:9470:9470"]
    volumes: ["monitor-0:/data", "fleet:/fleet"]
  monitor-1:
    <<: *monitor
    ports: ["127.0.0.1:9471:9470"]
    volumes: ["monitor-1:/data", "fleet:/fleet"]

  proxy:
    <<: *toolpulse
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    command: [capture]
    environment:
      <<: *fleet
      TOOLPULSE_PROXY__HOST: 0.0.0.0
      TOOLPULSE_PROXY__CREDENTIALS: agent:${PROXY_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:8470:8470"]
    volumes: ["proxy:/data"]

volumes:
  nats-0:
  nats-1:
  nats-2:
  monitor-0:
  monitor-1:
  fleet:
  proxy:
