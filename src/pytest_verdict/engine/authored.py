"""Metrics in plain words that are kept as files, `metrics/NAME.metric.yaml`, for review."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import field_validator

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.score import DEFAULT_THRESHOLD, Fraction
from pytest_verdict.core.text import one_line, plain
from pytest_verdict.datasets.yaml import read_yaml
from pytest_verdict.engine.source import SuiteSource
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.criteria import Criteria, StepSource, criteria_metric, write_steps
from pytest_verdict.metrics.metric import Metric, plain_name
from pytest_verdict.metrics.registry import registered_metrics

FOLDER = "metrics"
_FILE_NAME = re.compile(r"(.+)\.metric\.ya?ml", re.IGNORECASE)
_NAME = re.compile(r"[^\W\d_]\w{0,63}")
_HEADER = "# Review the steps, then commit this file. Changing them makes a new version.\n"


class MetricFile(Criteria):
    format: Literal["1"] = "1"
    threshold: Fraction = DEFAULT_THRESHOLD
    # The judge that wrote the steps.
    steps_by: str | None = None

    @field_validator("format", mode="before")
    @classmethod
    def _is_known(cls, given: object) -> str:
        if str(given) != "1":
            raise ValueError("This release reads format 1. Upgrade pytest-verdict")
        return "1"


class Authored(NamedTuple):
    name: str
    path: Path
    definition: MetricFile


def authored_files(folder: Path, root: Path) -> dict[str, Path]:
    """By name, from `metrics/` in `folder` and each above it up to `root`. The nearest wins."""
    folder, root = folder.resolve(), root.resolve()
    above = [parent for parent in reversed(folder.parents) if parent.is_relative_to(root)]
    return {
        plain_name(found[1]): file
        for place in dict.fromkeys([root, *above, folder])
        for file in sorted((place / FOLDER).glob("*.metric.*"))
        if (found := _FILE_NAME.fullmatch(file.name))
    }


def load_authored(name: str, path: Path, steps_for: StepSource = write_steps) -> Metric:
    if _is_taken(name):
        raise InputError(f"{name} is a built-in metric.", remedy="Rename this file.", where=path)
    if not isinstance(data := read_yaml(path), dict):
        remedy = "Give it `criteria:` and `steps:`, or write it with `verdict metric new`."
        raise InputError("This file defines no metric.", remedy=remedy, where=path)
    definition = SuiteSource(name, path, {name: data}, line=1).parse(MetricFile, data, name)
    return replace(criteria_metric(name, definition, steps_for), threshold=definition.threshold)


async def author_metric(
    name: str, keys: Mapping[str, Any], judge: Backend, folder: Path, *, overwrite: bool = False
) -> Authored:
    """Save the metric that `keys` define in `folder`/metrics. `judge` writes any missing steps.

    `keys` are those of the file: `criteria`, `examples`, `steps`, `fields` and `threshold`.
    """
    name = _checked_name(name)
    path = authored_files(folder, folder).get(name, folder / FOLDER / f"{name}.metric.yaml")
    exists = InputError(
        f"The metric {name} exists already.",
        remedy="Edit it, choose another name, or replace it with --overwrite.",
        where=path,
        reason="duplicate",
    )
    if path.exists() and not overwrite:
        raise exists
    data = plain({key: value for key, value in keys.items() if value not in (None, [])})
    source = SuiteSource(name, path, data, points_at_lines=False)
    definition = source.parse(MetricFile, data, name)
    if definition.steps is None:
        if "chat" not in judge.abilities:
            raise InputError(
                f"The judge {judge.name} cannot write steps.",
                remedy="Choose a chat judge with --judge PROVIDER:MODEL, or give the steps.",
                reason="judge_unable",
            )
        written = {"steps": await write_steps(definition, judge), "steps_by": judge.name}
        definition = definition.model_copy(update=written)
    text = _as_yaml(definition)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w" if overwrite else "x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        if isinstance(error, FileExistsError) and path.exists():
            raise exists from None
        raise InputError(f"Cannot save the metric: {error.strerror}.", where=path) from None
    return Authored(name, path, definition)


def _checked_name(given: str) -> str:
    name = plain_name(given)
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{one_line(given)!r} cannot be a metric's name.",
            remedy="Use up to 64 letters, digits and underscores, starting with a letter.",
        )
    if _is_taken(name):
        raise InputError(f"{name} is a built-in metric.", remedy="Choose another name.")
    return name


def _is_taken(name: str) -> bool:
    return name in (known := registered_metrics()) and not known[name].gives_way


def _as_yaml(definition: MetricFile) -> str:
    import yaml

    data = {"format": 1, **definition.content, "threshold": definition.threshold}
    if definition.steps_by:
        data["steps_by"] = definition.steps_by
    return _HEADER + yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=96)
