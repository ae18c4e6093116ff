"""The built-in exporters, one to a file."""

from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.records.exporters.csv import CSV
from pytest_verdict.records.exporters.inspect import INSPECT
from pytest_verdict.records.exporters.jsonl import JSONL
from pytest_verdict.records.exporters.lm_eval import LM_EVAL
from pytest_verdict.records.exporting import Exporter


@hookimpl
def verdict_exporters() -> list[Exporter]:
    return [JSONL, CSV, INSPECT, LM_EVAL]
