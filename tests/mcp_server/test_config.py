"""Settings are checked as data, so nothing here ever listens."""

import logging
import subprocess
import sys

import pytest

from pytest_verdict.cli.main import build_parser, main
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.mcp import serving
from pytest_verdict.mcp.config import Config, read_config
from pytest_verdict.mcp.workspace import Workspace

LONG = "s" * 32


def configured(*flags, **variables):
    parsed = build_parser().parse_args(["mcp", *flags])
    return read_config(vars(parsed), {"MCP_TRANSPORT_TYPE": "http"} | variables)


def test_a_flag_beats_a_variable_which_beats_the_default():
    assert not read_config({}, {"PORT": "not ours"}).http
    assert (configured().host, configured().port) == ("127.0.0.1", 3010)
    assert configured(PORT="1").port == 1
    assert configured(PORT="1", MCP_HTTP_PORT="2").port == 2
    assert configured("--port", "3", MCP_HTTP_PORT="2").port == 3
    assert configured(MCP_LOG_LEVEL=" Notice ").log_level == logging.INFO
    assert configured(MCP_JUDGES="jev, b=groq:x").judges == ("jev", "b=groq:x")
    assert configured("--allow-budget-reset").allow_budget_reset
    assert configured(MCP_PUBLIC_URL="https://a.example/mcp/").public_url == "https://a.example"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "0", "localhost.example"])
def test_beyond_loopback_needs_authentication(host):
    with pytest.raises(InputError, match="only on loopback"):
        configured("--host", host)
    config = configured("--host", host, MCP_AUTH_MODE="token", MCP_AUTH_TOKEN=LONG)
    assert config.host == host
    assert LONG not in repr(config)


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"MCP_TRANSPORT_TYPE": "sse"}, "stdio, http"),
        ({"PORT": "70000"}, "PORT: '70000'"),
        ({"MCP_AUTH_MODE": "jwts"}, "none, token"),
        ({"MCP_AUTH_MODE": "token"}, "needs MCP_AUTH_TOKEN"),
        ({"MCP_AUTH_MODE": "jwt", "MCP_AUTH_SECRET_KEY": "hunter2"}, "too short"),
        ({"MCP_REQUEST_STATE_KEY": "hunter2"}, "too short"),
        ({"MCP_AUTH_TOKEN": LONG}, "nothing would check it"),
        ({"MCP_AUTH_MODE": "oauth", "OAUTH_ISSUER_URL": "https://a.example"}, "OAUTH_AUDIENCE"),
        (
            {
                "MCP_AUTH_MODE": "oauth",
                "OAUTH_ISSUER_URL": "http://a.example",
                "OAUTH_AUDIENCE": "a",
            },
            "Use https",
        ),
        ({"MCP_ALLOWED_NETWORKS": "intranet"}, "10.1.0.0/16"),
        ({"OTEL_ENABLED": "maybe"}, "OTEL_ENABLED"),
    ],
)
def test_a_bad_setting_is_named(variables, said):
    with pytest.raises(InputError) as refused:
        configured(**variables)
    assert said in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_the_command_refuses_before_it_serves(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(serving, "serve", lambda *arguments: pytest.fail("It went on to serve."))
    monkeypatch.chdir(tmp_path)
    assert main(["mcp", "--transport", "http", "--host", "0.0.0.0"]) == 2
    assert main(["mcp", "--project", "nowhere"]) == 2
    monkeypatch.chdir(tmp_path.anchor)
    assert main(["mcp"]) == 2
    said = capsys.readouterr().err
    assert all(words in said for words in ("only on loopback", "nowhere", "--project FOLDER"))


def test_the_home_folder_is_served_only_when_named(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(serving, "serve", lambda *arguments: None)
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert main(["mcp"]) == 2
    assert "--project FOLDER" in capsys.readouterr().err
    assert main(["mcp", "--project", "."]) == 0


def test_paths_in_an_outer_ini_file_start_from_that_file(monkeypatch, tmp_path):
    served = []
    monkeypatch.setattr(serving, "serve", lambda config, settings: served.append(settings))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pytest.ini").write_text("[pytest]\nevals_env_file = .env\n", encoding="utf-8")
    (tmp_path / "evals").mkdir()
    assert main(["mcp", "--project", "evals"]) == 0
    assert (served[0].root, served[0].env_file) == (tmp_path / "evals", tmp_path / ".env")


@pytest.mark.parametrize(
    "absent",
    [
        "mcp.server.apps",  # As with version 1 of the SDK, or with none.
        "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    ],
)
def test_a_missing_extra_is_named(monkeypatch, tmp_path, capsys, absent):
    monkeypatch.setitem(sys.modules, absent, None)
    for module in ("serving", "server") if absent.startswith("mcp") else ():
        monkeypatch.delitem(sys.modules, f"pytest_verdict.mcp.{module}")
    monkeypatch.setenv("OTEL_ENABLED", "true")
    monkeypatch.chdir(tmp_path)
    assert main(["mcp"]) == 2
    assert "pip install 'pytest-verdict[mcp]'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("judge", "offered", "said"),
    [
        ("antropic", [], "Did you mean 'anthropic'"),
        ("local", ["fast=grok:llama"], "Did you mean 'groq'"),
        ("local", ["fast="], "NAME="),
        ("local", ["="], "NAME="),
    ],
)
def test_a_misspelt_judge_is_refused_at_the_start(judge, offered, said):
    with pytest.raises(InputError, match=said):
        Workspace(Settings(judge=judge), Config(judges=tuple(offered)))


@pytest.mark.slow
def test_starting_imports_no_heavy_library():
    heavy = {"anthropic", "ctranslate2", "matplotlib", "numpy", "pytest", "sympy", "trafilatura"}
    code = "import sys, pytest_verdict.mcp.serving; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not heavy & set(loaded.decode().split())


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"RETRIEVAL_BUDGET_USD": "5"}, {"total_budget": 5, "budget": None}),
        ({"RETRIEVAL_BUDGET_USD": "0"}, {"total_budget": None}),
        ({"RETRIEVAL_BUDGET_USD": "5", "EVALS_TOTAL_BUDGET": "2"}, {"total_budget": 2}),
        ({"RETRIEVAL_JUDGE_MODEL": "m"}, {"judge": "anthropic:m"}),
        (
            {"RETRIEVAL_JUDGE_BACKEND": "Ollama", "RETRIEVAL_JUDGE_MODEL": "q:8b"},
            {"judge": "ollama:q:8b"},
        ),
        ({"RETRIEVAL_JUDGE_BACKEND": "anthropic", "EVALS_JUDGE": "local"}, {"judge": "local"}),
        (
            {"RETRIEVAL_JUDGE_BACKEND": "jev", "RETRIEVAL_DECOMPOSER_BACKEND": "openai"}
            | {"RETRIEVAL_JUDGE_MODEL": "m", "RETRIEVAL_PRICE_IN": "1", "RETRIEVAL_PRICE_OUT": "2"},
            {"judge": "jev", "decomposer": "openai:m", "price": (("openai:m", 1, 2),)},
        ),
        (
            {"RETRIEVAL_DECOMPOSER_BACKEND": "openai", "EVALS_JUDGE": "jev"},
            {"decomposer": "openai"},
        ),
        (
            {"RETRIEVAL_JUDGE_BACKEND": "ollama", "EVALS_JUDGE": "anthropic"}
            | {"RETRIEVAL_PRICE_IN": "0", "RETRIEVAL_PRICE_OUT": "0"},
            {"judge": "anthropic", "price": (("ollama", 0, 0),)},
        ),
    ],
)
def test_retrievals_variables_count_below_our_own(monkeypatch, tmp_path, variables, expected):
    served = []
    monkeypatch.setattr(serving, "serve", lambda config, settings: served.append(settings))
    monkeypatch.chdir(tmp_path)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert main(["mcp"]) == 0
    assert {name: getattr(served[0], name) for name in expected} == expected


def test_retrievals_token_guards_the_server_and_its_cap_is_never_dropped(monkeypatch, capsys):
    theirs = {"MCP_TRANSPORT_TYPE": "http", "RETRIEVAL_TOKEN": "t" * 20}
    assert (configured(**theirs).auth.mode, configured(**theirs).auth.secret) == ("token", "t" * 20)
    assert configured(**theirs, MCP_AUTH_TOKEN="o" * 20).auth.secret == "o" * 20
    monkeypatch.setenv("RETRIEVAL_BUDGET_USD", "five")
    assert main(["mcp"]) == 2
    assert "RETRIEVAL_BUDGET_USD" in capsys.readouterr().err
    monkeypatch.setenv("RETRIEVAL_BUDGET_USD", "5")
    monkeypatch.setenv("RETRIEVAL_PRICE_IN", "3")
    assert main(["mcp"]) == 2
    assert "RETRIEVAL_PRICE_OUT" in capsys.readouterr().err
