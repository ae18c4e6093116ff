# The MCP server and dashboard, with their history, cache and ledger in PostgreSQL.
services:
  verdict:
    build: .
    environment:
      MCP_AUTH_TOKEN: ${MCP_AUTH_TOKEN:?Set it to the output of openssl rand -hex 32}
      EVALS_STORE: postgresql://verdict@database/verdict
      # Apart from the URL, where it would have to be percent-encoded.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the database}
      # These are passed on if they are set.
      EVALS_JUDGE:
      EVALS_TOTAL_BUDGET:
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
    # It speaks no TLS, so only a proxy on this machine should reach it.
    ports: ["127.0.0.1:${PORT:-3010}:3010"]
    volumes: ["project:/data"]
    depends_on:
      database: {condition: service_healthy}
    restart: unless-stopped
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: verdict
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, verdict]
      interval: 5s
      retries: 12
    restart: unless-stopped
volumes:
  project:
  database:
