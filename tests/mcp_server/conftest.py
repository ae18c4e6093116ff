"""Servers are slow to start, so the tests share three, and keep apart by the names they use."""

import threading
import uuid
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from anyio.from_thread import start_blocking_portal
from support import wire as wires
from support.mcp_servers import JUDGE, TOKEN, Agent, http_agent, http_server, stdio_agent

from pytest_verdict.core.settings import Settings
from pytest_verdict.mcp.config import Config
from pytest_verdict.mcp.server import build_server
from pytest_verdict.mcp.workspace import Workspace

FLAGS = [
    *JUDGE,
    "--offer-judge",
    "jev",
    "--offer-judge",
    "other=groq:scripted",
    "--log-level=debug",
]


@pytest.fixture(scope="package")
def portal():
    with start_blocking_portal() as running:
        yield running


@pytest.fixture(scope="package")
def shared_wire():
    with wires.serve() as running:
        yield running


@pytest.fixture
def judge(shared_wire):
    """The scripted model that every server here has as its judge."""
    shared_wire.reset()
    shared_wire.reply, shared_wire.latency = wires.faithful_unless("unicorn"), 0
    shared_wire.key = None
    return shared_wire


@contextmanager
def _site(host):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            site.requests.append((self.path, self.headers, body))
            status, headers, text = site.pages.get(self.path, (404, {}, ""))
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(text.encode())}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as site:
        site.pages, site.requests, site.url = {}, [], f"http://{host}:{site.server_port}"
        thread = threading.Thread(target=site.serve_forever, args=[0.02])
        thread.start()
        yield site
        site.shutdown()
        thread.join()


@pytest.fixture(scope="package")
def site():
    """A web server. `pages` maps a path to a status, headers and text; `requests` is its log."""
    with _site("127.0.0.1") as running:
        running.pages["/v1/traces"] = (200, {}, "")
        yield running


@pytest.fixture
def inner_site():
    """Another, on a loopback address that the shared HTTP server is not allowed to fetch."""
    with ExitStack() as stack:
        try:
            yield stack.enter_context(_site("127.0.0.2"))
        except OSError:
            pytest.skip("This system has only one loopback address.")


@pytest.fixture(scope="package")
def web_server(tmp_path_factory, shared_wire, site):
    variables = shared_wire.environment | {
        "MCP_AUTH_MODE": "token",
        "MCP_AUTH_TOKEN": TOKEN,
        "MCP_ALLOWED_NETWORKS": "127.0.0.1",
        "OTEL_ENABLED": "true",
        "OTEL_EXPORTER_OTLP_ENDPOINT": site.url,
        "OTEL_BSP_SCHEDULE_DELAY": "200",
    }
    with http_server(tmp_path_factory.mktemp("http"), *FLAGS, **variables) as server:
        yield server


@pytest.fixture(scope="package")
def connect(request, portal, shared_wire, tmp_path_factory):
    """Gives the one agent for a transport and protocol, such as `http-legacy`."""
    agents = {}

    def agent_for(kind):
        transport, mode = kind.split("-")
        if kind not in agents:
            if transport == "http":
                opening = http_agent(
                    portal, request.getfixturevalue("web_server"), TOKEN, mode=mode
                )
            else:
                folder = tmp_path_factory.mktemp(kind)
                opening = stdio_agent(portal, folder, *FLAGS, mode=mode, **shared_wire.environment)
            agents[kind] = stack.enter_context(opening)
        agents[kind].user = lambda question: True
        return agents[kind]

    request.getfixturevalue("web_server")  # So that it outlives its clients.
    with ExitStack() as stack:
        yield agent_for


@pytest.fixture(params=["stdio-auto", "stdio-legacy", "http-auto", "http-legacy"])
def any_agent(request, connect, judge):
    return connect(request.param)


@pytest.fixture
def agent(connect, judge):
    return connect("stdio-auto")


@pytest.fixture
def web_agent(connect, judge):
    return connect("http-auto")


@pytest.fixture
def name():
    return f"n{uuid.uuid4().hex[:10]}"


@pytest.fixture
def in_process(portal, tmp_path, monkeypatch):
    """Gives an agent whose server runs in this process, where a test can reach into it."""
    monkeypatch.chdir(tmp_path)

    def agent_for(config=None, settings=None, **options):
        workspace = Workspace(Settings(root=tmp_path, **settings or {}), config or Config())
        stack.callback(workspace.close)
        return stack.enter_context(Agent(portal).connected(build_server(workspace), **options))

    with ExitStack() as stack:
        yield agent_for
