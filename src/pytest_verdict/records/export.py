"""Writing submitted records for other tools: the built-in formats, and saving an export."""

import csv
import io
import secrets
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.files import unfinished_beside, write_whole, writing_to
from pytest_verdict.core.hooks import hookimpl, registered
from pytest_verdict.core.text import count, one_line
from pytest_verdict.graders.grader import as_text
from pytest_verdict.records.encoding import encoded
from pytest_verdict.records.folder import Entry
from pytest_verdict.records.responses import Exported, LeftOut
from pytest_verdict.records.schema import Record
from pytest_verdict.records.task_folder import cannot_carry, task_folder

# Gives an exported folder a version, and shows that it is ours to replace.
_MARKER = "verdict-export.json"
_PREVIEW_LINES = 3

_TABLE_COLUMNS = (
    *("id", "task_type", "domain", "tags", "prompt", "context", "choices", "gold", "grader"),
    *("positive", "negative", "license", "author_model", "submitted_at", "checksum"),
)

_INSPECT_RUN = "inspect eval task.py --model PROVIDER/MODEL"
_INSPECT_FILES = {"task.py": "inspect_task.py"}

_LM_EVAL_RUN = "lm_eval --model MODEL --tasks verdict_records --include_path ."
_LM_EVAL_FILES = {"verdict_records.yaml": "lm_eval_task.yaml", "utils.py": "lm_eval_utils.py"}


@dataclass(frozen=True)
class Exporter:
    """`render` gives one file's content, or a folder's files by path with the data first."""

    name: str
    # What the path ends in, such as `.csv`.
    suffix: str
    render: Callable[[Sequence[Record]], bytes | Mapping[str, bytes]]
    # Why this format cannot carry a record, if it cannot.
    refuses: Callable[[Record], str | None] = lambda record: None


def exporters() -> dict[str, Exporter]:
    return registered("verdict_exporters", __name__)


def exporter_named(format: str) -> Exporter:
    if found := exporters().get(format.lower().replace("_", "-")) or exporters().get(format):
        return found
    raise InputError(f"Unknown format {format!r}.", remedy=suggest(format, exporters()))


def fresh_path(folder: Path, exporter: Exporter) -> Path:
    stamp = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    return folder / f"records-{stamp}{exporter.suffix}"


def export(entries: Iterable[Entry], exporter: Exporter, path: Path) -> Exported:
    records, left_out = [], []
    for entry in entries:
        if why := _why_left_out(entry, exporter):
            left_out.append(LeftOut(id=entry.id, why=why))
        else:
            records.append(entry.record)
    content = exporter.render(records)
    if isinstance(content, bytes):
        write_whole(path, content)
        files = [content]
    else:
        marker = {"format": 1, "for": exporter.name, "left_out": list(map(dict, left_out))}
        content = {**content, _MARKER: encoded(marker, indent=2)}
        if left_out:
            content["README.md"] = content.get("README.md", b"") + _notice(left_out)
        _write_folder(path, content)
        files = list(content.values())
    lines = files[0].split(b"\n", _PREVIEW_LINES)[:_PREVIEW_LINES]
    return Exported(
        path=str(path),
        format=exporter.name,
        record_count=len(records),
        bytes=sum(map(len, files)),
        preview="\n".join(one_line(li.decode("utf-8-sig", "replace"), 300) for li in lines).strip(),
        left_out=left_out,
    )


def require_something(entries: Sequence[Entry], exporter: Exporter) -> None:
    """An empty export would look like a finished one, and could replace one."""
    whys = [_why_left_out(entry, exporter) for entry in entries]
    if not all(whys):
        return
    cause = f"{entries[0].id}, for one, is left out. {whys[0]}" if whys else "No record matches."
    raise InputError(
        f"There is nothing to export. {cause}",
        remedy="List the records to see which are submitted, and their domains and tags.",
    )


def _why_left_out(entry: Entry, exporter: Exporter) -> str | None:
    return entry.fault.problem if entry.fault else exporter.refuses(entry.record)


def _notice(left_out: Sequence[LeftOut]) -> bytes:
    heading = f"\n## {count(len(left_out), 'record')} left out, and in no score from this folder"
    lines = (f"    {one_line(f'{one.id}: {one.why}', 300)}\n" for one in left_out)
    return f"{heading}\n\n{''.join(lines)}".encode("utf-8", "backslashreplace")


def _write_folder(path: Path, files: Mapping[str, bytes]) -> None:
    unfinished = unfinished_beside(path)
    with writing_to(path):
        if path.exists() and not (path / _MARKER).is_file() and any(path.iterdir()):
            problem = "This folder is not empty, and is not an earlier export."
            raise InputError(problem, remedy="Choose another path.", where=path)
        try:
            for name, content in files.items():
                (unfinished / name).parent.mkdir(parents=True, exist_ok=True)
                (unfinished / name).write_bytes(content)
            # Only our own files are replaced, since a tool may have left its logs beside them.
            path.mkdir(exist_ok=True)
            for new in sorted(unfinished.iterdir(), key=lambda new: new.name != _MARKER):
                if new.is_dir() and (path / new.name).exists():
                    shutil.rmtree(path / new.name)
                new.replace(path / new.name)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)


JSONL = Exporter("jsonl", ".jsonl", lambda records: b"".join(map(encoded, records)))


def _as_table(records: Sequence[Record]) -> bytes:
    from pytest_verdict.datasets.cells import spreadsheet_safe

    table = io.StringIO()
    writer = csv.writer(table, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(_TABLE_COLUMNS)
    for record in records:
        row = record["metadata"] | record["discrimination"] | record["provenance"] | record
        writer.writerow(spreadsheet_safe(as_text(row.get(name, ""))) for name in _TABLE_COLUMNS)
    # Without the byte order mark, Excel takes the file for the system's code page.
    return table.getvalue().encode("utf-8-sig")


CSV = Exporter("csv", ".csv", _as_table)

INSPECT = Exporter(
    "inspect", "-inspect", partial(task_folder, _INSPECT_FILES, _INSPECT_RUN), cannot_carry
)

LM_EVAL = Exporter(
    "lm-eval", "-lm-eval", partial(task_folder, _LM_EVAL_FILES, _LM_EVAL_RUN), cannot_carry
)


@hookimpl
def verdict_exporters() -> list[Exporter]:
    return [JSONL, CSV, INSPECT, LM_EVAL]
