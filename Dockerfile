# Serves `verdict mcp` and the dashboard over HTTP. docs/mcp.md says how to run it.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /source/
COPY rubrics /source/rubrics
COPY src /source/src
RUN python3 -m venv /opt/verdict \
    && /opt/verdict/bin/pip install --no-cache-dir "/source[mcp,postgres]" \
    && rm -rf /source \
    && useradd --create-home --uid 10001 verdict \
    && install --directory --owner verdict --group verdict /data

# The project, its history and the embedded judge's model are all in the volume.
ENV PATH=/opt/verdict/bin:$PATH \
    HF_HOME=/data/.models \
    MCP_TRANSPORT_TYPE=http \
    MCP_HTTP_HOST=0.0.0.0 \
    MCP_AUTH_MODE=token \
    PORT=3010
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 3010
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s CMD ["python3", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.getenv('MCP_HTTP_PORT') or os.environ['PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["verdict", "mcp", "--project", "/data"]
