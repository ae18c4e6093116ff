"""A minute's check of a provider, in two calls. With your key in the environment:

    pytest tests/providers/test_smoke.py -k real --smoke anthropic --smoke openai:gpt-6-luna

Without `--smoke`, the same check runs against the scripted server alone.
"""

import os

import pytest
from support.projects import cases
from support.wire import faithful_unless

from pytest_verdict.models.spec import provider_names

pytestmark = pytest.mark.slow

# From before the fixtures take the developer's keys and home away.
OWN_ENVIRONMENT = dict(os.environ)
SCRIPTED = [
    "anthropic",
    "azure:my-deployment",
    "bedrock:us.anthropic.claude-sonnet-4-6",
    "gemini:gemini-3.8-flash",
    "groq:openai/gpt-oss-120b",
    "jev",
    "lmstudio:qwen3-8b",
    "ollama:qwen3:8b",
    "openai:gpt-6-luna",
    "openai:gpt-5.5-pro",
    "openrouter:openai/gpt-6-luna",
    "vertex:claude-sonnet-4-6",
]
ASKED = {"input": "When does the shop open?", "retrieval_context": ["The shop opens at seven."]}
ANSWERS = {"right": "The shop opens at seven.", "wrong": "The shop opens at noon."}


def pytest_generate_tests(metafunc):
    if "real" in metafunc.fixturenames:
        unasked = pytest.param(None, marks=pytest.mark.skip(reason="name a model with --smoke"))
        metafunc.parametrize("real", metafunc.config.getoption("--smoke") or [unasked])


def check(project, model):
    # Jev cannot split an answer into claims, and both answers are to the point.
    metric, wrong = (
        ("answer_relevancy", True) if model.startswith("jev") else ("faithfulness", False)
    )
    rows = [{"id": name, "actual_output": answer, **ASKED} for name, answer in ANSWERS.items()]
    project.rows("smoke.jsonl", rows)
    result = project.run("smoke.jsonl", f"--evals-metric={metric}=0.5", f"--evals-judge={model}")
    assert result.data, result.text
    values = {
        name: case["scores"].get(metric, {}).get("value") for name, case in cases(result).items()
    }
    assert None not in values.values(), result.text
    assert (values["right"] >= 0.5, values["wrong"] >= 0.5) == (True, wrong), result.text
    assert result.data["usage"]["input_tokens"] > 0


def test_real(project, monkeypatch, real):
    for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"):
        monkeypatch.delenv(name)
    for name, value in OWN_ENVIRONMENT.items():
        if not name.startswith(("EVALS_", "PYTEST_")):
            monkeypatch.setenv(name, value)
    check(project, real)


@pytest.mark.parametrize("model", SCRIPTED)
def test_scripted(project, wire, model):
    wire.reply = faithful_unless("noon")
    check(project, model)
    assert wire.stats.calls == 2


def test_every_provider_has_a_check():
    assert {model.partition(":")[0] for model in SCRIPTED} == provider_names()
