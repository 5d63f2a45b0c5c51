# FEINT_API_KEY=... POSTGRES_PASSWORD=... docker compose up
services:
  feint:
    build: .
    ports:
      - 127.0.0.1:8000:8000
    environment:
      FEINT_API_KEY: ${FEINT_API_KEY:?set it to a long random string}
      FEINT_STORE: postgresql://feint@postgres/feint
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random string}
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 20s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: feint
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random string}
    volumes:
      - ledger:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, feint]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  ledger:
