# prerenderd, PostgreSQL and Prometheus on one machine. See docs/deployment.md for the .env file.
name: prerenderd

services:
  prerenderd:
    image: prerenderd
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    environment:
      PRERENDERD_SITE__ORIGINS: ${SITE:?set SITE, such as https://shop.example}
      PRERENDERD_SERVE__TOKEN: ${SERVE_TOKEN:?set SERVE_TOKEN}
      PRERENDERD_ADMIN__TOKEN: ${ADMIN_TOKEN:?set ADMIN_TOKEN}
      PRERENDERD_DATABASE__URL: host=postgres user=prerenderd dbname=prerenderd
      PGPASSWORD: ${DATABASE_PASSWORD:?set DATABASE_PASSWORD}
      # Docker's seccomp profile forbids the namespaces of Chromium's sandbox, so the container takes its place.
      PRERENDERD_RENDER__SANDBOX: "false"
    ports:
      - 127.0.0.1:3000:3000
      - 127.0.0.1:3001:3001
    read_only: true
    tmpfs: [/tmp]
    volumes: ["state:/var/lib/prerenderd"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 45s
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    command: [postgres, -c, shared_buffers=256MB, -c, max_wal_size=2GB, -c, random_page_cost=1.1]
    environment:
      POSTGRES_USER: prerenderd
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set DATABASE_PASSWORD}
    shm_size: 256mb
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prerenderd]
      interval: 5s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.53.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - metrics:/prometheus
    restart: unless-stopped

volumes:
  state:
  database:
  metrics:
