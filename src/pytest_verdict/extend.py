"""What another package needs to add metrics, graders, providers and exporters."""

from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.graders.grader import Attempt, Grade, Grader, NoAnswer
from pytest_verdict.models.faults import Fault
from pytest_verdict.models.http import JsonConnection
from pytest_verdict.models.provider import Connection, Provider, Reply, Request, Tokens
from pytest_verdict.records.exporting import Exporter

__all__ = [
    "Attempt",
    "Connection",
    "Exporter",
    "Fault",
    "Grade",
    "Grader",
    "JsonConnection",
    "NoAnswer",
    "Provider",
    "Reply",
    "Request",
    "Tokens",
    "hookimpl",
]
