"""A table for people to review."""

import csv
import io
from collections.abc import Sequence

from pytest_verdict.graders.grader import as_text
from pytest_verdict.records.exporting import Exporter
from pytest_verdict.records.shape import Record

_COLUMNS = (
    *("id", "task_type", "domain", "tags", "prompt", "context", "choices", "gold", "grader"),
    *("positive", "negative", "license", "author_model", "submitted_at", "checksum"),
)


def _render(records: Sequence[Record]) -> bytes:
    from pytest_verdict.datasets.formulas import spreadsheet_safe

    table = io.StringIO()
    writer = csv.writer(table, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for record in records:
        row = record["metadata"] | record["discrimination"] | record["provenance"] | record
        writer.writerow(spreadsheet_safe(as_text(row.get(name, ""))) for name in _COLUMNS)
    # Without the byte order mark, Excel takes the file for the system's code page.
    return table.getvalue().encode("utf-8-sig")


CSV = Exporter("csv", ".csv", _render)
