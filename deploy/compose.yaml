# Aval with PostgreSQL. docs/operations.md gives the steps.
services:
  aval:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        AVAL_UID: ${AVAL_UID:-1000}
        BASE: ${BASE_IMAGE:-debian:bookworm-slim}
        DOCKER_CLI: ${DOCKER_CLI_IMAGE:-docker:28-cli}
    environment:
      AVAL_DATABASE_URL: postgresql://aval@db/aval
      PGPASSWORD: ${POSTGRES_PASSWORD:?Put a password for the database in deploy/.env}
    volumes:
      - ./config:/home/aval  # aval.toml, .env and SSH keys
      - data:/home/aval/data
      # Coders run beside Aval, on the host's engine. Whoever holds this socket is as good as root there.
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    group_add:
      - ${DOCKER_GID:?Put the group id of the Docker socket in deploy/.env}
    depends_on:
      db:
        condition: service_healthy
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 30s  # Aval ends by itself within 25

  db:
    image: ${POSTGRES_IMAGE:-postgres:17}
    environment:
      POSTGRES_USER: aval
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that first makes the database answers on the socket, and then stops.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=aval]
      interval: 5s
      start_period: 60s
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  data:
  database:
