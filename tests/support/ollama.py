"""A real Ollama server on loopback, with the small model that .ci/ollama installs."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from support.programs import missing

# Worked out on import, since pytester moves HOME.
_CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
_FOLDER = Path(os.environ.get("VERDICT_TEST_OLLAMA") or _CACHES / "pytest-verdict-tests/ollama")

# Whether the model rambles until it is cut off depends on the draw and on the processor. About a
# third of draws do, so a test tries these in turn.
DRAWS = [{"temperature": 0.5, "seed": seed, "max_tokens": 300} for seed in range(2, 14)]

# It also calls claims supported without citing the passages. Such a reply has been read whole and
# rightly refused, which is as far as a model this small can take a test.
UNCITED = "cites no § number"


class Ollama(NamedTuple):
    """The model proves the protocol and not the prompts: its verdicts are near to random."""

    url: str
    model: str = "smollm2"


@pytest.fixture(scope="session")
def ollama_server(tmp_path_factory):
    if not (_FOLDER / "ready").exists():
        missing("Ollama is not installed; run .ci/ollama")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    home = tmp_path_factory.mktemp("ollama")
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "OLLAMA_HOST": "{}:{}".format(*address),
        "OLLAMA_MODELS": str(_FOLDER / "models"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",
    }
    command = [_FOLDER / "env/bin/ollama", "serve"]
    with (
        (home / "log").open("wb") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            _wait_for(address, server, home / "log")
            yield Ollama(f"http://{environment['OLLAMA_HOST']}")
        finally:
            server.terminate()


def _wait_for(address, server, log):
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(address):
            return
        time.sleep(0.1)
    pytest.fail(f"Ollama did not start:\n{log.read_text(encoding='utf-8')}", pytrace=False)


@pytest.fixture
def ollama(ollama_server, monkeypatch, _clean_environment):
    """Makes `ollama:smollm2` and `openai:smollm2` reach the server, by its two routes."""
    monkeypatch.setenv("OLLAMA_HOST", ollama_server.url)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{ollama_server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    # Told what was wrong, it says the same again, at length. A new draw is the quicker way on.
    monkeypatch.setattr("pytest_verdict.models.replies._INVALID_FOR_A_REQUEST", 1)
    return ollama_server
