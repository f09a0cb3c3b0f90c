# Copy .env.example to .env, fill it in, and run `docker compose up -d --build`. See docs/install.md.
# The image has no curio, so for the dedicated layout run `proofherd serve --only nodes` on a cluster host.
name: proofherd

x-service: &service
  restart: unless-stopped
  stop_grace_period: 30s # A pass under way gets 20 seconds.
  logging:
    driver: local # It rotates.

x-proofherd: &proofherd
  <<: *service
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  extra_hosts: ["host.docker.internal:host-gateway"] # For a Curio or a model on this machine.
  env_file: .env
  environment:
    PROOFHERD_HOME: /var/lib/proofherd
    DATABASE_URL: postgresql://proofherd:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/proofherd
    REDIS_URL: redis://redis:6379/0
  volumes:
    - home:/var/lib/proofherd # Shared, so that all have one secret key and one summary.
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

x-check: &check
  interval: 60s
  timeout: 30s
  retries: 3
  start_period: 3m

x-server-check: &server-check
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 1m

services:
  web:
    <<: *proofherd
    command: >-
      proofherd serve --only web
      --host 0.0.0.0 --port ${CONSOLE_PORT:-8000}
      --worker-host 0.0.0.0 --worker-port ${WORKER_PORT:-8001}
    ports: # This machine only. Put a TLS proxy in front of the second, for colocated rentals.
      - 127.0.0.1:${CONSOLE_PORT:-8000}:${CONSOLE_PORT:-8000}
      - 127.0.0.1:${WORKER_PORT:-8001}:${WORKER_PORT:-8001}
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - |
          import http.client, sys
          web = http.client.HTTPConnection("127.0.0.1", ${CONSOLE_PORT:-8000})
          web.request("GET", "/healthz")
          sys.exit(web.getresponse().status != 200)

  worker:
    <<: *proofherd
    command: proofherd serve --only worker
    healthcheck:
      <<: *check
      test: [CMD, proofherd, health, worker]

  beat:
    <<: *proofherd
    command: proofherd serve --only beat
    healthcheck:
      <<: *check
      test: [CMD, proofherd, health, beat]

  postgres:
    <<: *service
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: proofherd
      POSTGRES_DB: proofherd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    # For `nodes`, which runs outside:
    # ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      <<: *server-check
      # Over TCP, since the image's first-time set-up runs a passing server on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, proofherd]

  redis:
    <<: *service
    image: redis:7-alpine
    command: [redis-server, --save, "", --appendonly, "no"] # It holds only ticks, which expire.
    tmpfs: [/data]
    healthcheck:
      <<: *server-check
      test: [CMD, redis-cli, -e, ping]

volumes:
  home:
  postgres:
