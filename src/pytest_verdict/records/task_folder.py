"""What the task folders share: the data, and a copy of the graders that needs no install of ours.

No record's text goes into code or configuration. It is all in data.jsonl.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_verdict.core.text import count, plain
from pytest_verdict.graders.grader import as_text
from pytest_verdict.records.encoding import encoded
from pytest_verdict.records.schema import Record
from pytest_verdict.records.verify import full_prompt, needs_judge, shown

_PACKAGE = Path(__file__).parents[1]
_COPY = "verdict_grading"
_FROM_CORE = ("errors", "language", "limits", "score", "sentences", "text", "validation", "words")
_ALWAYS = ["pydantic>=2.12", "babel>=2.16"]
# For each grader that can be carried, what else it needs.
_LIBRARIES = {
    "numeric": ["sympy>=1.13"],
    "symbolic": ["sympy>=1.13"],
    "regex": ["regress>=2026.9"],
    "json_match": ["jsonschema-rs>=0.66"],
    "exact_match": [],
    "set_match": [],
    "mcq": [],
}


def cannot_carry(record: Record) -> str | None:
    kind = str(record["grader"].get("kind"))
    if needs_judge(record):
        return "Its rubric needs a chat judge, which a task folder does not have."
    return None if kind in _LIBRARIES else f"The grader {shown(kind)} is not a built-in one."


def task_folder(own: Mapping[str, str], run: str, records: Sequence[Record]) -> dict[str, bytes]:
    """`own` names the template for each of the tool's files, and `run` is its command."""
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
    sources = [_PACKAGE / "core" / f"{name}.py" for name in ("__init__", *_FROM_CORE)]
    sources += sorted(_PACKAGE.glob("graders/**/*.py"))
    code = {
        path.relative_to(_PACKAGE).as_posix(): path.read_text("utf-8").replace(_PACKAGE.name, _COPY)
        for path in sources
    }
    code |= {"__init__.py": _template("grading.py"), "core/hooks.py": _template("hooks.py")}
    return {f"{_COPY}/{name}": text for name, text in code.items()}


def _template(name: str) -> str:
    return (Path(__file__).with_name("templates") / f"{name}.txt").read_text("utf-8")
