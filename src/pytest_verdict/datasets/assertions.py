"""The assertions of promptfoo and the evaluators of pydantic-evals, as a row's `checks`."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.values import data_in, typed

_Entry = tuple[str, dict[str, Any]]  # A metric and its options.

_WRITTEN = re.compile(r"((?:not-)?[a-z][a-z-]*)(?:\(([\d.]+)\))?(?::(.*))?", re.DOTALL)
# No one would begin an expected answer with one of these and a colon.
_UNMISTAKABLE = re.compile(
    r"(not-)?(i?contains(-[a-z]+)?:|(equals|regex|starts-with|llm-rubric|model-graded-\w+):"
    r"|(is|contains)-json$|(similar|latency|cost)\([\d.]+\))"
)
_WITHOUT_EQUIVALENT = """
    javascript python ruby fn eval webhook similar levenshtein rouge-n bleu gleu meteor perplexity
    perplexity-score classifier moderation is-xml is-sql is-html contains-xml contains-sql
    contains-html is-refusal select-best finish-reason word-count"""
VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_COLUMN = re.compile(r"assert|evaluators|__expected\d*")
_SPECIAL = re.compile(r"[\\^$.*+?()\[\]{}|]")


class Assertion(NamedTuple):
    type: str
    value: Any = None
    threshold: Any = None
    transformed: bool = False

    def __str__(self) -> str:
        shown = "" if self.value is None else f": {cells.text(self.value)}"
        return one_line(self.type + shown, 80)


def _texts(value: object, *, several: bool = True) -> list[str]:
    if several and isinstance(value, str):
        value = [part.strip() for part in value.split(",")]
    texts = [cells.text(item) for item in (value if isinstance(value, list) else [value])]
    if value is None or not texts or not all(map(str.strip, texts)):
        raise ValueError
    return texts


def _text(value: object) -> str:
    [text] = _texts([value] if isinstance(value, Mapping) else value, several=False)
    return text


def _literally(texts: Iterable[str]) -> str:
    return "|".join(_SPECIAL.sub(r"\\\g<0>", text) for text in texts)


def _pattern(pattern: str, flags: str = "") -> _Entry:
    return "regex", {"pattern": pattern, "extract": False, **({"flags": flags} if flags else {})}


def _search(metric: str, *, exact: bool, several: bool = False) -> Callable[[Assertion], _Entry]:
    options = {"case_sensitive": True} if exact else {}
    return lambda it: (metric, {"text": _texts(it.value, several=several), **options})


def _equal(it: Assertion) -> _Entry:
    if isinstance(it.value, Mapping | list):
        return "json_match", {"expected": typed(it.value), "extract": False}
    return "equals", {"text": [_text(it.value)]}


def _json(it: Assertion) -> _Entry:
    kinds = ["object", "array"]
    if whole := it.type == "is-json":
        kinds += ["number", "boolean", "null"]  # Not string: the grader takes prose for one.
    schema = cells.mapping(it.value or "") or {"type": kinds}
    return "json_match", {"schema": schema, "extract": not whole}


def _bar(it: Assertion) -> dict[str, Any]:
    return {} if it.threshold is None else {"threshold": float(it.threshold)}


def _rated(metric: str) -> Callable[[Assertion], _Entry]:
    return lambda it: (metric, _bar(it))


def _criteria(it: Assertion) -> _Entry:
    return "criteria", {"criteria": "\n".join(_texts(it.value, several=False)), **_bar(it)}


_LOCAL: dict[str, Callable[[Assertion], _Entry]] = {
    "equals": _equal,
    "contains": _search("contains", exact=True),
    "icontains": _search("contains", exact=False),
    "contains-all": _search("contains", exact=True, several=True),
    "icontains-all": _search("contains", exact=False, several=True),
    "not-contains": _search("not_contains", exact=True),
    "not-icontains": _search("not_contains", exact=False),
    "not-contains-any": _search("not_contains", exact=True, several=True),
    "not-icontains-any": _search("not_contains", exact=False, several=True),
    "contains-any": lambda it: _pattern(_literally(_texts(it.value))),
    "icontains-any": lambda it: _pattern(_literally(_texts(it.value)), "i"),
    "regex": lambda it: _pattern(_text(it.value)),
    "not-regex": lambda it: _pattern(rf"^(?![\s\S]*?(?:{_text(it.value)}))"),
    "starts-with": lambda it: _pattern(f"^{_literally([_text(it.value)])}"),
    "not-starts-with": lambda it: _pattern(f"^(?!{_literally([_text(it.value)])})"),
    "not-equals": lambda it: _pattern(f"^(?!{_literally([_text(it.value)])}$)"),
    "is-json": _json,
    "contains-json": _json,
    "latency": lambda it: ("max_latency", {"seconds": float(it.threshold) / 1000}),
    "equals-expected": lambda it: ("equals", {}),
}
_JUDGED: dict[str, Callable[[Assertion], _Entry]] = {
    **dict.fromkeys(("llm-rubric", "g-eval", "grade", "model-graded-closedqa"), _criteria),
    "factuality": _rated("correctness"),
    "model-graded-factuality": _rated("correctness"),
    "answer-relevance": _rated("answer_relevancy"),
    "context-faithfulness": _rated("faithfulness"),
    "context-recall": _rated("contextual_recall"),
    "context-relevance": _rated("contextual_relevancy"),
}
_TYPES = {*_LOCAL, *_JUDGED, *_WITHOUT_EQUIVALENT.split(), "cost"}
_EVALUATORS = {
    "Equals": "equals",
    "EqualsExpected": "equals-expected",
    "Contains": "contains",
    "MaxDuration": "latency",
    "LLMJudge": "llm-rubric",
}
# The value of one of these is, or is part of, the right answer. Best first.
_REFERENCES = ("factuality", "model-graded-factuality", "context-recall", "equals", "contains")


def assertion_columns(columns: Iterable[Any]) -> list[Any]:
    return [column for column in columns if _COLUMN.fullmatch(str(column))]


def is_assertion(gold: object) -> bool:
    """Whether what stands in the place of an expected answer is something to check instead."""
    if isinstance(gold, str):
        return bool(_UNMISTAKABLE.match(gold))
    is_list = isinstance(gold, list) and bool(gold)
    return is_list and all(_type_of(item).removeprefix("not-") in _TYPES for item in gold)  # type: ignore[attr-defined]


def _type_of(item: object) -> str:
    return str(item.get("type")) if isinstance(item, Mapping) else ""


def read_assertions(given: object) -> list[Assertion]:
    """Those of a list, or of a cell such as `icontains:seven`. Other text holds none."""
    if isinstance(given, str):
        found = _WRITTEN.fullmatch(given.strip())
        if (
            found
            and found[1].removeprefix("not-") in _TYPES
            and (found[0] != found[1] or "-" in given)
        ):
            return [Assertion(found[1], found[3] and found[3].strip(), found[2])]
        if given.startswith("file://"):
            return [Assertion("script", given)]
    items = data_in(given)
    return [it for item in items for it in _from_item(item)] if isinstance(items, list) else []


def _from_item(item: object) -> list[Assertion]:
    if isinstance(item, Assertion):
        return [item]
    if isinstance(item, Mapping) and "type" in item:
        if item["type"] == "assert-set" and item.get("threshold") is None:
            return read_assertions(item.get("assert"))
        # One that has no weight is only recorded, and never fails its test.
        kind = f"{item['type']} (weight 0)" if typed(item.get("weight")) == 0 else str(item["type"])
        changed = bool(item.get("transform") or item.get("contextTransform"))
        return [Assertion(kind, item.get("value"), item.get("threshold"), changed)]
    if not isinstance(item, Mapping) or len(item) != 1:
        return [Assertion(_EVALUATORS.get(name := cells.text(item), name))]
    [(name, given)] = item.items()
    kind = _EVALUATORS.get(name, str(name))
    if isinstance(given, Mapping) and given.keys() & {"value", "rubric", "seconds"}:
        if kind == "contains" and typed(given.get("case_sensitive")) is False:
            kind = "icontains"
        given = given.get("value", given.get("rubric", given.get("seconds")))
    if kind == "latency" and isinstance(seconds := typed(given), int | float):
        return [Assertion(kind, threshold=seconds * 1000)]
    return [Assertion(kind, given)]


class Converted(NamedTuple):
    checks: dict[str, Any]
    reference: str | None
    left: list[str]  # Each assertion that is not among the checks, and why.


def as_checks(
    assertions: Iterable[Assertion], variables: object = None, *, judged: bool = False
) -> Converted:
    """Checks that need a judge are made only if `judged`, since they cost money."""
    checks: dict[str, Any] = {}
    references: dict[str, str] = {}
    left = []
    for written in assertions:
        it = written._replace(value=_filled(written.value, variables))
        try:
            metric, options = _entry(it, judged)
        except InputError as error:
            left.append(f"{written} ({error.problem})")
            continue
        name = next(n for i in range(1, len(checks) + 2) if (n := _nth(metric, i)) not in checks)
        checks[name] = options if metric in (name, "criteria") else {"metric": metric, **options}
        if isinstance(it.value, str):
            references.setdefault(it.type.removeprefix("i"), str(it.value))
    reference = next((references[kind] for kind in _REFERENCES if kind in references), None)
    return Converted(checks, reference, left)


def _nth(metric: str, number: int) -> str:
    return metric if number == 1 else f"{metric}_{number}"


def _entry(it: Assertion, judged: bool) -> _Entry:
    if (convert := _LOCAL.get(it.type) or _JUDGED.get(it.type)) is None:
        raise InputError("it has no equivalent")
    if it.type in _JUDGED and not judged:
        raise InputError("it needs a judge; `verdict import` carries it over")
    if it.transformed:
        raise InputError("it has a transform")
    if re.search(r'"file://|"package:|\{\{|\{%', json.dumps(it.value, default=str)):
        raise InputError("its value comes from a file or a template")
    try:
        return convert(it)
    except (ValueError, TypeError, InputError):
        raise InputError("its value cannot be read") from None


def _filled(value: object, variables: object) -> object:
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    if not (isinstance(value, str) and isinstance(variables, Mapping) and "{{" in value):
        return value
    return VARIABLE.sub(lambda name: cells.text(variables.get(name[1], name[0])), value)
