"""`NAME.labels.jsonl`: a line for each label, which holds the answer that it is about."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from pytest_verdict.core.case import Case, Origin
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.files import shown_path, write_whole
from pytest_verdict.core.labels import MARK, SUFFIX
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.validation import Section, keys_of, violations
from pytest_verdict.datasets.text_files import decode, read_bytes
from pytest_verdict.engine.labels import Label
from pytest_verdict.suites.known_file import known_path

FORMAT = 1
_REMEDY = "Mend or delete the line. Nothing is written to the file until then."
# All that a metric may ask of a case. Its id stands beside it.
_KEPT = Case.model_fields.keys() - {"id", "label", "metric_labels", "origin"}


class NotLabels(InputError):
    """A file of the user's own, such as a golden set, has the name of the labels file."""


class _Line(Section):
    verdict_labels: int = Field(ge=1)
    id: str = Field(min_length=1)
    metric: str = Field(min_length=1)
    # A note may come before its label.
    label: Literal["pass", "fail"] | None
    note: str = ""
    case: dict[str, Any] = Field(min_length=1)


def labels_path(suite: str, root: Path) -> Path:
    """Beside the suite of this node id, and named as its known failures are."""
    known = known_path(suite, root)
    return known.with_name(known.name.removesuffix(".known.yaml") + SUFFIX)


def read_labels(path: Path) -> list[Label]:
    """Empty if there is no such file."""
    if not path.exists():
        return []
    where = shown_path(path)
    text = decode(read_bytes(path), where)
    labels: dict[tuple[str, str], Label] = {}
    # Not splitlines, which also cuts at separators that JSON allows in a string.
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        origin = Origin(where, number)
        data = _object_in(line, origin)
        if MARK not in text and "case" not in data:
            problem = "This file holds something other than labels from `verdict label`."
            raise NotLabels(problem, remedy="Give it another name.", where=origin)
        label = _label_in(data, origin)
        # Merging two branches may bring the same label twice.
        first = labels.setdefault(label.key, label)
        if (first.passed, first.note) != (label.passed, label.note):
            problem = f"This answer to {label.id} has another label or note at {first.case.origin}."
            raise InputError(problem, remedy="Delete one of the two.", where=origin)
    return list(labels.values())


def _object_in(line: str, origin: Origin) -> dict[str, Any]:
    try:
        data = json.loads(line)
        json.dumps(data, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        is_conflict = line.startswith(("<<<<<<<", "=======", ">>>>>>>"))
        cause = "it is left from a merge conflict" if is_conflict else getattr(error, "msg", error)
        raise InputError(f"This is not JSON ({cause}).", remedy=_REMEDY, where=origin) from None
    if not isinstance(data, dict):
        raise InputError("This is not a JSON object.", remedy=_REMEDY, where=origin)
    return data


def _label_in(data: dict[str, Any], origin: Origin) -> Label:
    if isinstance(version := data.get(MARK), int) and version > FORMAT:
        raise InputError(
            f"This label is in format {version}, and this version reads up to {FORMAT}.",
            remedy="Upgrade pytest-verdict.",
            where=origin,
        )
    try:
        line = _Line.model_validate(data)
        for key in sorted(line.case.keys() - _KEPT):
            raise InputError(f"Unknown key {key!r} in `case`.", remedy=suggest(key, _KEPT))
        # As a result, which takes its fields as they were and fills in none.
        result = CaseResult.model_validate({**line.case, "id": line.id, "origin": origin})
    except ValidationError as invalid:
        wrong = violations(invalid)[0]
        problem, remedy = f"`{wrong.dotted()}` is not valid: {wrong.message}.", _REMEDY
        if wrong.is_missing:
            problem = f"`{wrong.dotted()}` is missing."
        elif wrong.is_unknown_key:
            problem = f"Unknown key {wrong.dotted()!r}."
            remedy = suggest(wrong.dotted(), keys_of(_Line))
        raise InputError(problem, remedy=remedy, where=origin) from None
    except InputError as error:
        error.where = origin
        raise
    case = Case.model_construct(**{name: getattr(result, name) for name in Case.model_fields})
    return Label(case, line.metric, None if line.label is None else line.label == "pass", line.note)


def write_labels(path: Path, labels: list[Label]) -> None:
    """In the order of their ids, so that two people's additions seldom touch the same lines."""
    ordered = sorted(labels, key=lambda label: (label.id, label.key))
    # Through a link, which would otherwise be replaced by a copy.
    write_whole(path.resolve(), "".join(map(_line_of, ordered)).encode())


def _line_of(label: Label) -> str:
    case = label.case.model_dump(mode="json", include=set(_KEPT), exclude_defaults=True)
    if label.case.transcript_is_aside:
        case["transcript_is_aside"] = True
    word = None if label.passed is None else "pass" if label.passed else "fail"
    line = {MARK: FORMAT, "id": label.id, "metric": label.metric, "label": word}
    line |= {"note": label.note} if label.note else {}
    return json.dumps({**line, "case": case}, ensure_ascii=False) + "\n"
