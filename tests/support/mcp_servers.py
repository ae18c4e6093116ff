"""`verdict mcp` as a real process, and the SDK's client with blocking methods."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.client.stdio import stdio_client
from mcp.types import ElicitResult

COMMAND = [sys.executable, "-c", "from pytest_verdict.cli.main import main; exit(main())", "mcp"]
JUDGE = ["--judge", "openai:scripted", "--price", "1,1"]
TOKEN = "a-token-for-the-tests-0123456789"
_KEPT = ("PATH", "HOME", "HF_", "PYTHON", "SYSTEMROOT", "TEMP", "TMP", "LANG", "SSL_", "XDG_")


def environment(variables):
    """With none of the developer's keys, proxies or settings."""
    return {k: v for k, v in os.environ.items() if k.startswith(_KEPT)} | variables


@dataclass
class Server:
    """`log` is outside `folder`. `url` is None under stdio."""

    folder: Path
    log: Path
    url: str | None = None
    process: subprocess.Popen | None = None

    @property
    def events(self):
        whole_lines = self.log.read_text("utf-8").split("\n")[:-1]
        return list(map(json.loads, whole_lines))

    def stop(self):
        self.process.terminate()
        self.process.wait(30)


def _new_server(folder):
    folder.mkdir(exist_ok=True)
    (folder / "pytest.ini").write_text("[pytest]\n", encoding="utf-8")
    return Server(folder, folder.with_name(f"{folder.name}-{time.monotonic_ns()}.log"))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


@contextmanager
def http_server(folder, *flags, **variables):
    server = _new_server(folder)
    command = [*COMMAND, "--transport", "http", "--port", "0", *flags]
    with (
        server.log.open("wb") as log,
        subprocess.Popen(command, cwd=folder, env=environment(variables), stderr=log) as process,
    ):
        server.process = process
        try:
            eventually(lambda: process.poll() is not None or b"address" in server.log.read_bytes())
            assert process.poll() is None, server.log.read_text("utf-8")
            server.url = next(event["address"] for event in server.events if "address" in event)
            yield server
        finally:
            server.stop()


@contextmanager
def http_agent(portal, server, token=None, **options):
    auth = BearerAuth(token) if token else None
    with Agent(portal, server).connected(f"{server.url}/mcp", auth=auth, **options) as agent:
        yield agent


@contextmanager
def stdio_agent(portal, folder, *flags, mode="auto", **variables):
    server = _new_server(folder)
    # From another folder, as desktop clients start it.
    arguments = [*COMMAND[1:], "--project", str(folder), *flags]
    start = StdioServerParameters(
        command=COMMAND[0], args=arguments, env=environment(variables), cwd=folder.parent
    )
    with (
        server.log.open("w", encoding="utf-8") as log,
        Agent(portal, server).connected(stdio_client(start, errlog=log), mode=mode) as agent,
    ):
        yield agent


class Agent:
    """`user` answers each question that the server asks: True, False, or an `ElicitResult`."""

    def __init__(self, portal, server=None):
        self.portal, self.server = portal, server
        self.user = lambda question: True

    @contextmanager
    def connected(self, target, *, can_ask=True, **options):
        client = Client(target, elicitation_callback=self._ask if can_ask else None, **options)
        with self.portal.wrap_async_context_manager(client) as self.client:
            yield self

    async def _ask(self, context, params):
        said = await run_sync(self.user, params.message, abandon_on_cancel=True)
        is_whole = isinstance(said, ElicitResult)
        return said if is_whole else ElicitResult(action="accept", content={"confirm": said})

    def start(self, tool, arguments, **options):
        """A future of the whole result. Cancelling it cancels the call."""
        return self.portal.start_task_soon(
            partial(self.client.call_tool, tool, arguments, **options)
        )

    def raw(self, tool, /, **arguments):
        return self.start(tool, arguments).result(180)

    def call(self, tool, /, **arguments):
        result = self.raw(tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    def refused(self, tool, /, **arguments):
        """The reason. `said` is then all that the refusal says."""
        result = self.raw(tool, **arguments)
        assert result.is_error, result.structured_content
        data, self.said = result.structured_content["error"]["data"], result.content[0].text
        assert data["recovery"]["hint"] in self.said
        assert "Traceback" not in self.said
        return data["reason"]


def draft(prompt, **changes):
    """The arguments for a draft that is ready to submit."""
    check = {"tool": "python", "claim": "5/8 * 4/7", "computed": "5/14", "passed": True}
    return {
        "task_type": "numeric",
        "prompt": f"{prompt}: two of 5 red and 3 blue balls are drawn. P(both red)?",
        "gold": "5/14",
        "grader": {"kind": "numeric", "target": "5/14"},
        "discrimination": {"positive": ["10/28"], "negative": ["25/64"]},
        "metadata": {"domain": "math", "tags": [prompt]},
        "verification": {
            "method": "enumeration",
            "generation_method": "closed form",
            "evidence": [{"type": "deterministic_check", **check}],
        },
    } | changes


def rag_rows(topic, number=4):
    """All are faithful but the second, which mentions a unicorn."""
    return [
        {
            "id": f"q{n}",
            "question": f"When does {topic} shop {n} open?",
            "answer": f"{topic} shop {n} opens at nine." + " It sells a unicorn." * (n == 1),
            "contexts": [f"{topic} shop {n} opens at nine."],
        }
        for n in range(number)
    ]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
