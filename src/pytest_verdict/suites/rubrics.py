"""Finding the rubric that a suite means."""

from pathlib import Path

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.rubric.constraints import ConstraintReader
from pytest_verdict.metrics.rubric.definitions import OUTPUT_FORMAT, format_metric, rubric_metrics
from pytest_verdict.metrics.rubric.rating import Rater
from pytest_verdict.metrics.rubric.reading import read_rubric
from pytest_verdict.suites.source import SuiteSource

_USUAL = "v1"
_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout at its top level.
_SHIPPED = (_PACKAGE / "rubrics", _PACKAGE.parents[1] / "rubrics")


def rubric_metric(name: str, source: SuiteSource, root: Path) -> Metric:
    """`output_format`, or `rubric.NAME` by the suite's rubric."""
    if name == OUTPUT_FORMAT:
        return format_metric(constraint_reader(source, root))
    rater = open_rater(source, root)
    consistency = rater.rubric.consistency or read_rubric(_find(_USUAL, ()), _USUAL).consistency
    assert consistency is not None
    metrics = rubric_metrics(rater, consistency)
    if name not in metrics:
        problem = f"The rubric {rater.rubric.name} has no metric {name!r}."
        raise InputError(problem, remedy=suggest(name, metrics))
    return metrics[name]


def open_rater(source: SuiteSource, root: Path) -> Rater:
    name = str(source.data.get("rubric") or _USUAL)
    with source.at("rubric"):
        rubric = read_rubric(_find(name, _folders(source, root)), name)
    return Rater(rubric, constraint_reader(source, root))


def constraint_reader(source: SuiteSource, root: Path) -> ConstraintReader:
    return ConstraintReader(_folders(source, root))


def _folders(source: SuiteSource, root: Path) -> tuple[Path, ...]:
    return source.folder, root, Path.cwd()


def _find(name: str, folders: tuple[Path, ...]) -> Path:
    """`name` is a path, or a version: a file in the project's `rubrics`, or else in ours."""
    places = [*(folder / "rubrics" for folder in folders), *_SHIPPED]
    paths = [*(folder / name for folder in folders), *(place / f"{name}.md" for place in places)]
    if found := next(filter(Path.is_file, paths), None):
        return found
    versions = {file.stem for place in places for file in place.glob("*.md")}
    remedy = f"Give a path from the suite's folder, or a version. {suggest(name, versions)}"
    raise InputError(f"There is no rubric {name!r}.", remedy=remedy)
