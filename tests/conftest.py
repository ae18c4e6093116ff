import os
import sys

import pytest
from _pytest.pytester import SysModulesSnapshot
from hypothesis import settings
from support.ollama import ollama, ollama_server  # noqa: F401
from support.postgres import postgres, postgres_server  # noqa: F401
from support.projects import project  # noqa: F401
from support.wire import wire  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100
)
settings.load_profile("seeded")

_PROVIDER_PREFIXES = (
    "ANTHROPIC_",
    "AWS_",
    "AZURE_OPENAI_",
    "CLOUDSDK_AUTH_",
    "CLOUD_ML_",
    "GEMINI_",
    "GOOGLE_API_",
    "GOOGLE_APPLICATION_",
    "GOOGLE_CLOUD_",
    "GROQ_",
    "LMSTUDIO_",
    "OLLAMA_",
    "OPENAI_",
    "OPENROUTER_",
    "TYPESAFE_",
)


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    """No test sees the developer's keys or settings, or takes this run for its own."""
    for name in list(os.environ):
        if name.startswith(("EVALS_", "MCP_", "RETRIEVAL_", "PYTEST_XDIST_", *_PROVIDER_PREFIXES)):
            monkeypatch.delenv(name)
    # The clouds' libraries would otherwise ask the machine's metadata service for credentials.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")


@pytest.fixture(autouse=True, scope="session")
def _keep_libraries_imported(tmp_path_factory):
    """After an in-process run, pytester forgets only the modules of the project under test.

    It would forget all, and compiled libraries such as NumPy cannot be imported twice.
    """
    scratch = str(tmp_path_factory.getbasetemp())

    def forget_project(snapshot):
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(scratch):
                del sys.modules[name]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SysModulesSnapshot, "restore", forget_project)
        yield


def pytest_addoption(parser):
    help = "also run tests/providers/test_smoke.py against this real model, with your key"
    parser.addoption("--smoke", action="append", default=[], metavar="PROVIDER:MODEL", help=help)


def pytest_configure(config):
    # pytester moves HOME, which would download the embedded judge again for every test.
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    os.environ.setdefault("HF_HOME", f"{caches}/huggingface")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"ollama_server", "postgres_server", "browser"} & {*item.fixturenames}:
            item.add_marker(pytest.mark.slow)
