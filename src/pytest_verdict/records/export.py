"""Writing submitted records for other tools: the built-in formats, and saving an export."""

import csv
import io
import json
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.files import unfinished_beside, write_whole, writing_to
from pytest_verdict.core.hooks import hookimpl, registered
from pytest_verdict.core.text import count, one_line, plain
from pytest_verdict.graders.grader import as_text
from pytest_verdict.records.encoding import encoded
from pytest_verdict.records.folder import Entry
from pytest_verdict.records.responses import Exported, LeftOut
from pytest_verdict.records.schema import Record, full_prompt
from pytest_verdict.records.verify import needs_judge, shown

# Gives an exported folder a version, and shows that it is ours to replace.
_MARKER = "verdict-export.json"
_PREVIEW_LINES = 3

_TABLE_COLUMNS = (
    *("id", "task_type", "domain", "tags", "prompt", "context", "choices", "gold", "grader"),
    *("positive", "negative", "license", "author_model", "submitted_at", "checksum"),
)

_PACKAGE = Path(__file__).parents[1]
_COPY = "verdict_grading"
_CORE_IMPORT = re.compile(rf"from {_PACKAGE.name}\.core(?:\.| import )(\w+)")
_ALWAYS = ["pydantic>=2.12", "babel>=2.16", "mpmath>=1.3"]
# For each grader that can be carried, what else it needs.
_LIBRARIES = {
    "numeric": [],
    "symbolic": [],
    "regex": ["regress>=2026.9"],
    "json_match": ["jsonschema-rs>=0.66"],
    "exact_match": [],
    "set_match": [],
    "mcq": [],
}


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


@hookimpl
def verdict_exporters() -> list[Exporter]:
    inspect = partial(
        _as_task_folder,
        {"task.py": "inspect_task.py"},
        "inspect eval task.py --model PROVIDER/MODEL",
    )
    lm_eval = partial(
        _as_task_folder,
        {"verdict_records.yaml": "lm_eval_task.yaml", "utils.py": "lm_eval_utils.py"},
        "lm_eval --model MODEL --tasks verdict_records --include_path .",
    )
    return [
        Exporter("jsonl", ".jsonl", lambda records: b"".join(map(encoded, records))),
        Exporter("csv", ".csv", _as_table),
        Exporter("inspect", "-inspect", inspect, _cannot_carry),
        Exporter("lm-eval", "-lm-eval", lm_eval, _cannot_carry),
    ]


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


def _cannot_carry(record: Record) -> str | None:
    kind = str(record["grader"].get("kind"))
    if needs_judge(record):
        return "Its rubric needs a chat judge, which a task folder does not have."
    return None if kind in _LIBRARIES else f"The grader {shown(kind)} is not a built-in one."


def _as_task_folder(
    own: Mapping[str, str], run: str, records: Sequence[Record]
) -> dict[str, bytes]:
    """`own` names the template for each of the tool's files, and `run` is its command.

    No record's text goes into code or configuration. It is all in data.jsonl.
    """
    needed = {name for record in records for name in _LIBRARIES[record["grader"]["kind"]]}
    readme = _template("README.md").format(records=count(len(records), "eval record"), run=run)
    texts = {
        **{name: _template(template) for name, template in own.items()},
        "README.md": readme,
        "requirements.txt": "".join(f"{name}\n" for name in [*_ALWAYS, *sorted(needed)]),
        **_grader_code(),
    }
    data = b"".join(encoded(_sample(record)) for record in records)
    return {"data.jsonl": data} | {name: text.encode() for name, text in texts.items()}


def _sample(record: Record) -> Any:
    grading = {name: record.get(name) for name in ("grader", "gold", "choices")}
    metadata = {
        "task_type": record["task_type"],
        "domain": record["metadata"]["domain"],
        "tags": record["metadata"]["tags"],
        # As text, because lm-eval's tables need one type for each column.
        "grading": json.dumps(plain(grading), ensure_ascii=False),
    }
    sample = {"id": record["id"], "input": full_prompt(record), "target": as_text(record["gold"])}
    return plain(sample | {"metadata": metadata})


def _grader_code() -> dict[str, str]:
    """A copy of the graders, and of what they import from core, that needs no install of ours."""
    code = {"__init__.py": _template("grading.py"), "core/hooks.py": _template("hooks.py")}
    waiting = [_PACKAGE / "core" / "__init__.py", *sorted(_PACKAGE.glob("graders/**/*.py"))]
    while waiting:
        path = waiting.pop()
        if (name := path.relative_to(_PACKAGE).as_posix()) not in code:
            text = path.read_text("utf-8")
            code[name] = text.replace(_PACKAGE.name, _COPY)
            waiting += [_PACKAGE / "core" / f"{used}.py" for used in _CORE_IMPORT.findall(text)]
    return {f"{_COPY}/{name}": text for name, text in code.items()}


def _template(name: str) -> str:
    return (Path(__file__).with_name("templates") / f"{name}.txt").read_text("utf-8")
