"""The run configs of the llm-as-a-judge pipeline, read as suites."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from pytest_verdict.core.comparison import RUBRIC, Mode
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.validation import Section, SuiteSource
from pytest_verdict.datasets.values import Lined, typed
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.judges.panel import Limits, Slots
from pytest_verdict.models.spec import Environment, provider_names

_PROVIDERS = {
    "azureopenai": "azure",
    "claude": "anthropic",
    "google": "gemini",
    "googlegemini": "gemini",
}
_Lower = BeforeValidator(lambda given: str(given).strip().lower())


class _Model(Section):
    vendor: str
    model_id: str
    endpoint: str | None = None
    generation_params: dict[str, Any] | None = None
    prompt_version: str | None = None

    @property
    def name(self) -> str:
        fields = dict(self)
        return str(fields.get("candidate_id", fields.get("judge_id")))


class _Candidate(_Model):
    candidate_id: str
    structured_output: bool = False


class _Judge(_Model):
    judge_id: str
    rubric_version: str = "v1"


class _Dataset(Section):
    testcases_path: str
    dataset_version: str | None = None
    holdout: bool = False


class _Blinding(Section):
    enabled: bool = True
    random_seed: int | None = None


class _Repeats(Section):
    inference_repeats: PositiveInt = 1
    judge_repeats: PositiveInt = 1


class _Parallelism(Section):
    inference_max_concurrency: PositiveInt | None = None
    judge_max_concurrency: PositiveInt | None = None
    consistency_max_concurrency: PositiveInt | None = None


class _Aggregation(Section):
    method: Annotated[Literal["mean", "majority_vote", "worst_case", "custom"], _Lower] = "mean"
    weights: dict[str, float] | None = None


class _Protocol(Section):
    evaluation_mode: Annotated[Mode, _Lower]
    blinding: _Blinding = Field(default_factory=_Blinding)
    repeats: _Repeats = Field(default_factory=_Repeats)
    metrics: list[str] | None = None
    parallelism: _Parallelism = Field(default_factory=_Parallelism)
    aggregation: _Aggregation = Field(default_factory=_Aggregation)


class RunConfig(Section):
    run_id: str
    created_at: str | None = None
    dataset: _Dataset
    candidates: list[_Candidate] = Field(min_length=1)
    judges: list[_Judge] = Field(min_length=1)
    protocol: _Protocol

    def as_suite(self, source: SuiteSource, runtime: Runtime) -> SuiteSource:
        """The same in a suite's keys, each of which keeps the line that it came from."""
        protocol, suite = self.protocol, Lined(source.line or 1)
        environment = Environment(runtime.settings.env_file)
        method, weights = protocol.aggregation.method, protocol.aggregation.weights

        def put(key: str, value: object, *origin: object) -> None:
            suite[key] = value
            if (place := source.where(*origin)) and place.line:
                suite.key_lines[key] = place.line

        for key, models in (("candidates", self.candidates), ("judges", self.judges)):
            entries = []
            for index, model in enumerate(models):
                entries.append(entry := Lined(source.data[key][index].line))
                with source.at(key, index):
                    entry.update(_as_model(model, environment), name=model.name)
            put(key, entries, key)
        if len(versions := {judge.rubric_version for judge in self.judges}) > 1:
            raise InputError(
                f"The judges have different rubrics: {', '.join(sorted(versions))}.",
                remedy="Scores by two rubrics cannot be pooled. Write a run config for each.",
                where=source.where("judges"),
            )
        if method == "custom" and not weights:
            where = source.where("protocol", "aggregation")
            raise InputError("The custom method has no weights.", remedy="Add some.", where=where)
        put("cases", self._cases(source, runtime.settings.root), "dataset", "testcases_path")
        put("rubric", versions.pop(), "judges", 0, "rubric_version")
        put("mode", protocol.evaluation_mode, "protocol", "evaluation_mode")
        put("metrics", [_qualified(name) for name in protocol.metrics or ()], "protocol", "metrics")
        put("repeats", protocol.repeats.inference_repeats, "protocol", "repeats")
        put("judge_repeats", protocol.repeats.judge_repeats, "protocol", "repeats")
        put("judge_reduce", "mean" if method == "custom" else method)
        put("weights", weights or {}, "protocol", "aggregation", "weights")
        put("seed", protocol.blinding.random_seed or 0)
        return SuiteSource(source.name, source.path, suite, source.line)

    def limits(self, runtime: Runtime) -> Limits:
        """This process's share of each limit. `--evals-concurrency` replaces them."""

        def slots(most: int | None) -> Slots:
            if most is None or runtime.settings.beats_suite("concurrency"):
                return nullcontext()
            share = most * runtime.concurrency // runtime.settings.concurrency
            return asyncio.Semaphore(max(1, share))

        return Limits(*(slots(most) for _, most in self.protocol.parallelism))

    def notes(self) -> Iterator[str]:
        """What the config asks for and does not get."""
        for name in (each.name for each in self.candidates if each.structured_output):
            yield (
                f"structured_output is not used: {name} is shown the JSON Schema, but not held"
                " to it by its provider."
            )

    def described(self) -> dict[str, Any]:
        """For the report. An endpoint or a parameter may hold a key."""
        private = {"__all__": {"endpoint", "generation_params"}}
        return self.model_dump(exclude={"candidates": private, "judges": private})

    def _cases(self, source: SuiteSource, root: Path) -> Path:
        folders = (Path.cwd(), root, source.folder, source.folder.parent)
        paths = [folder / self.dataset.testcases_path for folder in folders]
        return next(filter(Path.exists, paths), paths[0])


def _qualified(metric: str) -> str:
    return RUBRIC + metric.removeprefix(RUBRIC)


def _as_model(model: _Model, environment: Environment) -> dict[str, Any]:
    """A vendor that is no provider of ours has OpenAI's API, with a key and address of its own."""
    prefix = re.sub(r"\W", "_", model.vendor.strip().upper())
    provider = prefix.replace("_", "").lower()
    provider = _PROVIDERS.get(provider, provider)
    endpoint = model.endpoint or environment.get(f"{prefix}_ENDPOINT")
    spec = {"endpoint": endpoint, "params": typed(model.generation_params or {})}
    if provider in provider_names():
        return {"model": f"{provider}:{model.model_id}", **spec}
    if not endpoint:
        raise InputError(
            f"The vendor {model.vendor} has no address.",
            remedy=f"Give it an `endpoint`, or set {prefix}_ENDPOINT.",
        )
    return {"model": f"openai:{model.model_id}", "key_variable": f"{prefix}_API_KEY", **spec}
