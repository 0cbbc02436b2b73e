# POSTGRES_PASSWORD=… DRAFTWISE_API_KEYS=… docker compose -f docker/compose.yaml up
name: draftwise

services:
  draftwise:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    environment:
      DRAFTWISE_DATABASE_URL: postgresql://draftwise@postgres/draftwise
      # Separate from the URL, so that no character needs escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
      DRAFTWISE_API_KEYS: ${DRAFTWISE_API_KEYS:-}
      DRAFTWISE_READS_NEED_KEY: ${DRAFTWISE_READS_NEED_KEY:-false}
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 70s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: draftwise
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that sets up a new volume listens on the socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, draftwise]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
