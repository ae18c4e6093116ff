"""What another package needs to add metrics, graders, judges, providers and exporters."""

from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim
from pytest_verdict.graders.grader import Attempt, Grade, Grader, NoAnswer
from pytest_verdict.judges.backend import Backend, Relevancy
from pytest_verdict.judges.registry import JudgeKind
from pytest_verdict.models.faults import Fault
from pytest_verdict.models.http import JsonConnection
from pytest_verdict.models.provider import Connection, Provider, Reply, Request, Tokens
from pytest_verdict.records.export import Exporter

__all__ = [
    "Attempt",
    "Backend",
    "Claim",
    "Connection",
    "Exporter",
    "Fault",
    "Grade",
    "Grader",
    "JsonConnection",
    "JudgeKind",
    "NoAnswer",
    "Provider",
    "Relevancy",
    "Reply",
    "Request",
    "Tokens",
    "hookimpl",
]
