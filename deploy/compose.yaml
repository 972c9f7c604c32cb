# A whole stack on one machine: docker compose -f deploy/compose.yaml up --build
# The secrets' defaults are public, so the ports are published on 127.0.0.1 alone. Set all three before you change that.
name: onceward

services:
  onceward:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      DATABASE_URL: postgres://app:${POSTGRES_PASSWORD:-local-only}@postgres/app?sslmode=disable
      NATS_URL: nats://nats:4222
      ADMIN_TOKEN: ${ADMIN_TOKEN:-local-only-admin-token}
      DEMO_SECRET: ${DEMO_SECRET:-whsec_bG9jYWwtb25seS1kZW1vLXNlY3JldC0x}
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    volumes: ["./compose/onceward.yaml:/etc/onceward/onceward.yaml:ro"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # It exits as soon as its running work has finished, which no timeout lets take over an hour.
    stop_grace_period: 3630s
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      stream: {condition: service_completed_successfully}

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-local-only}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./compose/schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro
    healthcheck:
      # Over TCP, since the image runs its first-start scripts on a server that listens on a socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=app]
      interval: 2s
      retries: 30
    restart: unless-stopped

  nats:
    image: nats:2.11-alpine
    command: [--config, /etc/nats/onceward.conf]
    volumes:
      - nats:/data
      - ./compose/nats.conf:/etc/nats/onceward.conf:ro
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  stream:
    image: natsio/nats-box:0.18.0
    environment: {NATS_URL: "nats://nats:4222"}
    command: [nats, stream, add, EVENTS, "--subjects=events.>", --max-age=7d, --defaults]
    depends_on:
      nats: {condition: service_healthy}

volumes:
  postgres:
  nats:
