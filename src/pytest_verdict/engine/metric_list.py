"""Every metric that a project can name, described for a reader."""

from pathlib import Path
from typing import NamedTuple

from pytest_verdict.core.validation import keys_of
from pytest_verdict.engine.authored import authored_files, load_authored
from pytest_verdict.judges.registry import kinds_able_to
from pytest_verdict.metrics.metric import Metric, Options
from pytest_verdict.metrics.registry import registered_metrics


class MetricInfo(NamedTuple):
    """`judges` is empty when none is needed. `path` is the file of an authored metric."""

    name: str
    description: str
    needs: tuple[str, ...]
    judges: tuple[str, ...]
    threshold: float
    options: tuple[str, ...]
    version: str
    path: str | None


def list_metrics(root: Path, folder: Path | None = None) -> list[MetricInfo]:
    """The registered metrics, then those authored for `folder`. Judged ones come first."""
    built_in = sorted(registered_metrics().values(), key=lambda m: (m.asks is None, m.name))
    files = sorted(authored_files(folder or root, root).items())
    return [
        *(_describe(metric) for metric in built_in if metric.name not in dict(files)),
        *(_describe(load_authored(name, path), str(path)) for name, path in files),
    ]


def _describe(metric: Metric, path: str | None = None) -> MetricInfo:
    model = metric.options_model
    usual_needs = model.model_construct().needs() if model and issubclass(model, Options) else ()
    return MetricInfo(
        metric.name,
        metric.description,
        metric.needs + usual_needs,
        kinds_able_to(metric.asks),
        metric.threshold,
        tuple(keys_of(model)) if model else (),
        metric.version,
        path,
    )
