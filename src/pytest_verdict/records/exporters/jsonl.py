"""Whole records, one to a line, so their hashes still hold."""

from pytest_verdict.records.documents import encoded
from pytest_verdict.records.exporting import Exporter

JSONL = Exporter("jsonl", ".jsonl", lambda records: b"".join(map(encoded, records)))
