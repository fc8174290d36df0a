# echo "POSTGRES_PASSWORD=$(openssl rand -hex 16)" >> .env && docker compose up
# Any SKIPJACK_* setting can go in .env too; docs/deployment.md lists them.
services:
  skipjack:
    build: .
    env_file:
      - path: .env
        required: false
    environment:
      SKIPJACK_DATABASE_URL: postgresql://skipjack:${POSTGRES_PASSWORD:?put a POSTGRES_PASSWORD in .env}@database/skipjack
    ports:
      - 127.0.0.1:8080:8080 # put a proxy that ends TLS in front
    volumes:
      - data:/data
    depends_on:
      database:
        condition: service_healthy
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    stop_grace_period: 40s # longer than the drain
    restart: unless-stopped

  database:
    image: docker.io/library/postgres:15
    environment:
      POSTGRES_USER: skipjack
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, skipjack]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  database:
