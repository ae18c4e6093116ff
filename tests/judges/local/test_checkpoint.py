"""Fetching, converting, caching and stopping, on a tiny model with random weights."""

import asyncio
import hashlib
import json
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save_file
from support.judging import embedded_judge

from pytest_verdict.core.errors import FatalError, VerdictError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.usage import Usage, charging
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.judges.local.download import LoggedProgress
from pytest_verdict.judges.local.t5 import REPLIES
from pytest_verdict.models.spec import ModelSpec

SCRIPT = """
import asyncio, sys
from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.settings import Settings
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.models.spec import ModelSpec

runtime = Runtime(Settings(cache=sys.argv[1]), workers=int(sys.argv[2]))
judge = runtime.backend(ModelSpec(model="local:acme/tiny"))
try:
    print(asyncio.run(judge.check_claims("It is.", ["It is."], question="", contradictions=False)))
except FatalError as error:
    print(error)
runtime.close()
print(sorted({"ctranslate2", "huggingface_hub", "numpy", "tokenizers"} & sys.modules.keys()))
"""


def write_model(folder, seed=0):
    tokens = ["<pad>", "</s>", "<unk>", *REPLIES]
    shapes = {"shared": (len(tokens), 8), "lm_head": (len(tokens), 8)}
    for side, attentions in (("encoder", ["Self"]), ("decoder", ["Self", "EncDec"])):
        layer = f"{side}.block.0.layer"
        shapes[f"{side}.final_layer_norm"] = (8,)
        shapes[f"{layer}.0.SelfAttention.relative_attention_bias"] = (32, 2)
        shapes |= {f"{layer}.{n}.layer_norm": (8,) for n in range(len(attentions) + 1)}
        for n, kind in enumerate(attentions):
            shapes |= {f"{layer}.{n}.{kind}Attention.{part}": (8, 8) for part in "qkvo"}
        for part in ("wi_0", "wi_1", "wo"):
            shapes[f"{layer}.{len(attentions)}.DenseReluDense.{part}"] = (8, 8)
    random = np.random.default_rng(seed)
    folder.mkdir(exist_ok=True)
    save_file(
        {f"{name}.weight": random.random(shape, np.float32) for name, shape in shapes.items()},
        folder / "model.safetensors",
    )
    config = {"model_type": "t5", "feed_forward_proj": "gated-gelu", "num_heads": 2}
    config |= {"num_layers": 1, "num_decoder_layers": 1}
    vocabulary = {"type": "Unigram", "unk_id": 2, "vocab": [[token, -1.0] for token in tokens]}
    tokenizer = {"version": "1.0", "added_tokens": [], "model": vocabulary}
    for name, data in (("config.json", config), ("tokenizer.json", tokenizer)):
        (folder / name).write_text(json.dumps(data), encoding="utf-8")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path / "assets")
    write_model(tmp_path / "tiny")
    return tmp_path / "tiny"


@pytest.fixture
def ask(tmp_path, folder):
    """Put the same case to a new judge, with and without contradictions."""

    async def both(judge):
        return await asyncio.gather(
            *(
                judge.check_claims("It is.", ["It is."], question="", contradictions=wanted)
                for wanted in (False, True)
            )
        )

    def ask(model="tiny", usage=None, **options):
        settings = Settings(root=tmp_path, **options)
        with (
            embedded_judge(settings, model) as judge,
            charging(usage=usage or Usage()) as account,
        ):
            return asyncio.run(both(judge))[0], (account.usage.calls, account.usage.cached)

    return ask


@pytest.fixture
def hub(folder):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append(f"{self.command} {self.path}")
            file = folder / self.path.rpartition("/")[2]
            body = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if body else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def start(tmp_path, port, cache="off", workers=1):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_HOME": str(tmp_path / "hf"), "HF_ENDPOINT": f"http://127.0.0.1:{port}"}
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT, cache, str(workers)],
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


@pytest.mark.slow
def test_workers_share_one_download_and_later_runs_need_no_hub(tmp_path, hub):
    workers = [start(tmp_path, hub.server_port, workers=count) for count in (1, 2)]
    first, second = (worker.communicate()[0] for worker in workers)
    assert first.startswith("[Claim(")
    assert first == second
    assert hub.requests.count("GET /acme/tiny/resolve/main/model.safetensors") == 1

    hub.requests.clear()
    assert start(tmp_path, hub.server_port, "use").communicate()[0] == first
    cached = start(tmp_path, hub.server_port, "use").communicate()[0]
    assert cached.splitlines() == [first.splitlines()[0], "[]"]
    assert hub.requests == []


@pytest.mark.slow
def test_no_network_says_how_to_get_the_model(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        output = start(tmp_path, closed.getsockname()[1]).communicate()[0]
    assert output.startswith("The embedded judge needs the model acme/tiny")
    assert "hf download acme/tiny" in output
    assert "--evals-judge local:FOLDER" in output


def test_offline_downloads_nothing(ask):
    with pytest.raises(FatalError, match="the run is offline"):
        ask("acme/tiny", offline=True)


def test_answers_are_shared_and_cached_until_the_weights_change(ask, folder):
    assert ask(cache="off")[1] == (1, 1)
    claims, _ = ask()
    assert ask() == (claims, (0, 2))
    write_model(folder, seed=1)
    assert ask()[1] == (1, 1)


def test_a_dry_run_counts_and_loads_nothing(ask, tmp_path):
    with pytest.raises(VerdictError) as raised:
        ask(usage=(usage := Usage()), dry_run=True)
    assert (raised.value.reason, usage.calls) == ("dry_run", 1)
    assert not (tmp_path / "assets").exists()


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_damaged_or_missing_file_is_explained(ask, folder, name):
    (folder / name).write_bytes(b"{}")
    with pytest.raises(FatalError, match="cannot use tiny"):
        ask()
    (folder / name).unlink()
    with pytest.raises(FatalError, match=f"finds no {name}"):
        ask()


def test_closing_drops_queued_work(tmp_path, folder):
    runtime = Runtime(Settings(root=tmp_path, cache="off"))
    judge = runtime.backend(ModelSpec(model="local:tiny"))

    async def interrupted():
        tasks = [
            asyncio.create_task(judge.check_relevancy(f"It is {n}. " * 50, question="Is it?"))
            for n in range(200)
        ]
        await tasks[0]
        runtime.close()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert isinstance(asyncio.run(interrupted())[-1], asyncio.CancelledError)


def test_progress_is_a_line_now_and_then(caplog, capsys, monkeypatch):
    caplog.set_level(logging.INFO, "pytest_verdict")
    with LoggedProgress(total=9e6, desc="model") as bar:
        bar.update(1e6)
        later = time.monotonic() + 3
        monkeypatch.setattr(time, "monotonic", lambda: later)
        bar.update(2e6)
        bar.update(1e6)
    assert caplog.messages == ["Downloading the embedded judge: 3 of 9 MB"]
    assert capsys.readouterr() == ("", "")
