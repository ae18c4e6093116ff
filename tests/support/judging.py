"""Scoring single cases, with the scripted `wire` server as the chat judge."""

from contextlib import closing, contextmanager

import pytest

from pytest_verdict import Case
from pytest_verdict.core.settings import Settings
from pytest_verdict.engine.judge import BoundJudge, Judge
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.models.spec import ModelSpec

CHAT = "openai:gpt-4o-mini"


@pytest.fixture
def runtime(tmp_path, wire):
    with closing(Runtime(Settings(root=tmp_path, judge=CHAT))) as running:
        yield running


@pytest.fixture
def score(runtime, monkeypatch):
    """`score(metric, entry, **fields)`, where `entry` is what a suite has under the metric."""
    monkeypatch.setattr("pytest_verdict.engine.runtime.scope.runtime", runtime)

    def run(metric, entry=None, /, **fields):
        if isinstance(entry, dict | None):
            return Judge().score(metric, Case(**fields), **(entry or {}))
        return BoundJudge(runtime).evaluate(Case(**fields), {metric: entry}).scores[metric]

    return run


def faults(score):
    return [(claim.verdict, claim.text) for claim in score.claims if claim.faulty]


def each(*verdicts):
    """A reply with these verdicts on the numbered items."""
    return {str(n): {"why": "Scripted.", "verdict": v} for n, v in enumerate(verdicts, 1)}


@contextmanager
def embedded_judge(settings, model=""):
    with closing(Runtime(settings)) as running:
        yield running.backend(ModelSpec(model=f"local:{model}"))
