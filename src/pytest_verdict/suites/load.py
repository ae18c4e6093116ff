"""Turning a suite as written into tasks, refusing all that can be refused before the run."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.mutation import MutationPlan
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.usage import Cap
from pytest_verdict.datasets import load_cases, source_files
from pytest_verdict.datasets.yaml import typed
from pytest_verdict.engine.conversation import (
    SimulatedUser,
    is_turn_by_turn,
    simulation_of,
    with_last_references,
)
from pytest_verdict.engine.evaluate import Evaluator, plan_metric
from pytest_verdict.engine.find_metric import MetricFinder, require_ability
from pytest_verdict.engine.judge import metric_finder
from pytest_verdict.engine.kept_answers import answer_keeper
from pytest_verdict.engine.labels import Label, LabelJudge
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.source import SuiteSource
from pytest_verdict.engine.targets import (
    EndpointSpec,
    FunctionTarget,
    ModelTarget,
    PromptedModel,
    Target,
)
from pytest_verdict.engine.tasks import LoadedSuite, Task
from pytest_verdict.engine.user_code import import_function
from pytest_verdict.judges.backend import Backend
from pytest_verdict.judges.panel import Panel
from pytest_verdict.judges.registry import CHAT, judge_kind
from pytest_verdict.metrics.registry import find_metric
from pytest_verdict.models.spec import ModelSpec
from pytest_verdict.records.detect import holds_records
from pytest_verdict.suites.examples import LabelledRows
from pytest_verdict.suites.keys import Overrides, SuiteSpec
from pytest_verdict.suites.labels_file import NotLabels, labels_path, read_labels
from pytest_verdict.suites.loopholes import loopholes
from pytest_verdict.suites.preflight import refuse_misspelt_columns, require_fields, unrun_columns
from pytest_verdict.suites.scoring_plan import ScoringPlan

if TYPE_CHECKING:
    from pytest_verdict.suites.of_records import RecordCases


_NO_SIMULATOR = (
    "A simulated user needs a chat model."
    " Name one with `simulator: PROVIDER:MODEL`, or choose a chat judge with --evals-judge."
)


def _added_fields(case: Case) -> list[object]:
    """What else sets a row's task. Nothing for a plain row, whose suite keeps its hash."""
    return [case.turns, case.simulate] if is_turn_by_turn(case) else []


def choose_target(
    given: object,
    source: SuiteSource,
    *keys: object,
    runtime: Runtime,
    timeout: float | None,
    capped: bool,
) -> Target:
    """The target for `given`, which stands under `keys` in the suite."""
    with source.at(*keys):
        if callable(given):
            name = getattr(given, "__qualname__", type(given).__qualname__)
            return FunctionTarget(given, name, runtime, timeout)
        if isinstance(given, str):
            if given.startswith(("http://", "https://")):
                given = {"url": given}
            elif _names_a_provider(given):
                given = {"model": given}
            elif ":" in given:
                function = import_function(given, source.folder, runtime.settings.root)
                return FunctionTarget(function, str(given), runtime, timeout)
        if not isinstance(given, Mapping):
            raise InputError(
                f"{given!r} is not a target.",
                remedy="Give module:function, an http(s) URL or PROVIDER:MODEL.",
            )
        if "url" in given:
            from pytest_verdict.engine.endpoint import EndpointTarget

            return EndpointTarget(source.parse(EndpointSpec, given, *keys), runtime, timeout)
        spec = source.parse(PromptedModel, given, *keys, beside=["url"])
        spec = spec.model_copy(update={"params": typed(spec.params)})
        return ModelTarget(spec, runtime, capped=capped)


def _names_a_provider(text: str) -> bool:
    from pytest_verdict.models.resolve import provider_names

    return text.partition(":")[0].lower() in provider_names()


class NothingToScore(InputError):
    """The suite has no metric."""


@dataclass
class SuiteLoader:
    """`debugging` lifts the time-out from the user's code, which may be stopped at a breakpoint."""

    source: SuiteSource
    runtime: Runtime
    overrides: Overrides = field(default_factory=Overrides)
    debugging: bool = False
    notes: list[str] = field(default_factory=list)

    def load(self) -> LoadedSuite:
        scoring = self.scoring()
        cases = scoring.assign_labels(self.cases, self.notes)
        target = self._target()
        self.check_fields(scoring, target)
        spec, user = self.spec, self.simulated_user() if target else None
        panel = Panel.of(self.judge, spec.judge_repeats, spec.judge_reduce)
        how = (spec.repeats, spec.language, user, answer_keeper(self.runtime, self.source))
        evaluator = Evaluator(scoring.metrics, panel, target, *how)
        evaluate, mutation = evaluator.evaluate, self._mutation()
        if mutation:
            from pytest_verdict.mutation.mutator import Mutator

            evaluate = Mutator(evaluator, cases, mutation).evaluate
        labels = [label for label in self.labels if label.metric in scoring.metrics]
        if labels and cases:
            evaluate = LabelJudge(evaluator, evaluate, cases, labels).evaluate
        tasks = [Task(case, evaluate) for case in cases]
        if self.records:
            tasks += self.records.failing_tasks(list(scoring.metrics))
        if target and not target.remembers and any(map(is_turn_by_turn, cases)):
            self.notes.append(
                f"Warning: {target.name} takes neither `messages` nor `session_id`, so it cannot"
                " tell which conversation a turn belongs to."
            )
        plan = self.plan(scoring, tasks)
        if labels:
            said = sorted((label.key, label.passed) for label in labels)
            plan.labels_hash = hashlib.sha256(json.dumps(said).encode()).hexdigest()[:16]
        bars = (self.overrides.min_caught, spec.min_caught)
        plan.mutation, plan.min_caught = mutation, next((b for b in bars if b is not None), None)
        plan.generator = spec.generator or (target.name if target else None)
        return LoadedSuite(
            plan,
            tasks,
            caps=self.caps,
            targets=[target] if target else [],
            skip=self.reason_to_skip(scoring),
            live=scoring.runs_python or not isinstance(target, ModelTarget | None),
            runs_python=scoring.runs_python or isinstance(target, FunctionTarget),
        )

    @cached_property
    def spec(self) -> SuiteSpec:
        return self.source.parse(SuiteSpec, self.source.data)

    @cached_property
    def records(self) -> "RecordCases | None":
        with self.source.at("cases"):
            return records_of(self.spec, self.source)

    @cached_property
    def cases(self) -> list[Case]:
        if self.records:
            self.notes += self.records.notes
            return self.records.cases
        spec = self.spec
        with self.source.at("cases"):
            rows = load_cases(
                spec.cases,
                columns=spec.columns,
                list_separator=spec.list_separator,
                encoding=spec.encoding,
                sheet=spec.sheet,
                format=spec.format,
                base=self.source.folder,
                origin=self.source.where("cases"),
                notes=self.notes,
                as_data=self._reads_data,
            )
        return list(map(with_last_references, rows))

    @cached_property
    def labels(self) -> list[Label]:
        """Those given with `verdict label`. A suite that a program made up has no file of them."""
        if not (self.source.path and os.path.isfile(self.source.path)):  # noqa: PTH113 (never raises)
            return []
        path = labels_path(self.source.name, self.runtime.settings.root)
        try:
            found = read_labels(path)
        except NotLabels as error:
            if not any(case.origin and case.origin.path == str(path) for case in self.cases):
                self.notes.append(f"Warning: no labels were read. {error}")
            return []
        return [label for label in found if label.passed is not None]

    @property
    def _reads_data(self) -> bool:
        """Whether a metric may want an answer that is a list or mapping whole."""
        named = [entry.metric or key for key, entry in self.spec.metrics.items()]
        named += [*self.overrides.thresholds, *(rule.metric for rule in self.overrides.gates)]
        return any(callable(n) or ":" in str(n) or n in ("json_match", "set_match") for n in named)

    @cached_property
    def judge(self) -> Backend:
        settings = self.runtime.settings
        judge = self._model("judge")
        assert judge is not None
        try:
            return self.open_judge(judge)
        except InputError as error:
            place = self.source.where("judge") if self._from_suite("judge") else None
            error.where = error.where or place or settings.origins.get("judge")
            raise

    def open_judge(self, spec: ModelSpec) -> Backend:
        prompts: Path | None = self.runtime.settings.prompts
        if self.spec.prompts and self._from_suite("prompts"):
            prompts = self.source.folder / self.spec.prompts
        return self.runtime.backend(
            spec,
            decomposer=self._model("decomposer"),
            prompts=prompts,
            capped=bool(self.caps),
            folder=self.source.folder if self._from_suite("judge") else None,
        )

    @property
    def caps(self) -> tuple[Cap, ...]:
        return () if self.spec.budget is None else (Cap(self.source.name, self.spec.budget),)

    @property
    def timeout(self) -> float | None:
        if self.debugging:
            return None
        return self.spec.timeout if self._from_suite("timeout") else self.runtime.settings.timeout

    @cached_property
    def finder(self) -> MetricFinder:
        return metric_finder(self.source, self.runtime, self.timeout)

    def scoring(self) -> ScoringPlan:
        scoring = ScoringPlan(self.source, self.finder, LabelledRows(self.cases, self.labels))
        refuse_misspelt_columns(self.cases)
        scoring.add_row_checks(self.cases, self.spec)
        scoring.add_declared(self.spec)
        self.notes += unrun_columns(self.cases, checked=bool(scoring.row_metrics))
        scoring.add_row_graders(self.cases)
        scoring.add_overrides(self.overrides, self.cases)
        scoring.check_tags(self.cases)
        with self.source.at("metrics"):
            self.notes += loopholes(self.cases, [*scoring.metrics.values(), *scoring.row_metrics])
        if not scoring.metrics:
            raise NothingToScore(
                "There is nothing to score.",
                remedy="Name a metric with `metrics:` in a suite, or --evals-metric faithfulness.",
                where=self.source.where("metrics"),
            )
        return scoring

    def check_fields(self, scoring: ScoringPlan, target: Target | None) -> None:
        bare = self.source.data.get("cases") == self.source.path
        require_fields(self.cases, scoring.metrics.values(), target, bare=bare)
        if target is not None:
            self.notes += target.check(self.cases)

    def simulated_user(self) -> SimulatedUser | None:
        """`None` if no row needs one, or if the suite is to be skipped for want of one."""
        if not any(map(simulation_of, self.cases)):
            return None
        if (model := self._simulator) is None:
            if self.spec.requires:
                return None
            raise InputError(_NO_SIMULATOR, where=self.source.where("cases"), reason="judge_unable")
        with self.source.at("simulator"):
            self.runtime.check_model(model, capped=bool(self.caps))
        return SimulatedUser(model, self.runtime.gateway, self.spec.language)

    @cached_property
    def _simulator(self) -> ModelSpec | None:
        if own := self.spec.simulator:
            return own.model_copy(update={"params": typed(own.params)})
        models = filter(None, map(self._model, ("judge", "decomposer")))
        return next((model for model in models if judge_kind(model) is CHAT), None)

    def reason_to_skip(self, scoring: ScoringPlan) -> str | None:
        """Why the judge will not do, if the suite would rather be skipped than refused."""
        if self.spec.requires and any(map(simulation_of, self.cases)) and not self._simulator:
            return _NO_SIMULATOR
        for metric in (*scoring.row_metrics, *scoring.metrics.values()):
            try:
                with self.source.at("metrics", scoring.keys.get(metric.name)):
                    require_ability(metric, self.judge)
            except InputError as error:
                if self.spec.requires is None:
                    raise
                return f"{error.problem} {error.remedy}"
        return None

    def plan(self, scoring: ScoringPlan, tasks: Sequence[Task]) -> SuitePlan:
        metrics = {name: plan_metric(m, self.judge) for name, m in scoring.metrics.items()}
        for name, metric in scoring.metrics.items():
            metrics[name].examples = scoring.labelled.shown_to(metric)
            if (known := find_metric(name)) is None or known.description != metric.description:
                metrics[name].about = metric.description
        judged = any(plan.judge for plan in metrics.values())
        limits = (self.overrides.max_not_applicable, self.spec.max_not_applicable)
        content = [
            (case.id, case.input, case.expected_output, *_added_fields(case)) for case in self.cases
        ]
        versions = {name: plan.version for name, plan in metrics.items()}
        return SuitePlan(
            name=self.source.name,
            hash=hashlib.sha256(json.dumps([content, versions]).encode()).hexdigest()[:16],
            cases_hash=hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16],
            judge=self.judge.name if judged else None,
            metrics=metrics,
            rules=list(scoring.rules.values()),
            max_not_applicable=next((limit for limit in limits if limit is not None), None),
            all_items=[task.name for task in tasks],
            notes=[*self.notes, *([self.judge.caveat] if judged and self.judge.caveat else [])],
        )

    def _mutation(self) -> MutationPlan | None:
        settings = self.runtime.settings
        if settings.mutate:
            return MutationPlan(most_faults=settings.mutate_faults, seed=settings.mutate_seed)
        if self.overrides.min_caught is not None:
            problem = "min_caught is a gate on planted faults, and none are planted."
            raise InputError(problem, remedy="Add --evals-mutate.", where="--evals-gate")
        return None

    def _target(self) -> Target | None:
        spec = self.spec
        if spec.target is None:
            if self.records:
                raise InputError(
                    "Eval records hold no outputs, so this suite needs a target.",
                    remedy="Add `target:`, or name the folder to pytest to check the records.",
                    where=self.source.where("cases"),
                )
            if spec.repeats > 1:
                raise InputError(
                    "There is no target to repeat.",
                    remedy="Add a target, or use judge_repeats to ask the judge again.",
                    where=self.source.where("repeats"),
                )
            return None
        return self.choose_target(spec.target, "target")

    def choose_target(self, given: object, *keys: object) -> Target:
        capped = bool(self.caps)
        target = choose_target(
            given, self.source, *keys, runtime=self.runtime, timeout=self.timeout, capped=capped
        )
        if not isinstance(target, ModelTarget):
            self.notes.append("What a Python or HTTP target spends on its own is not counted.")
        return target

    def _from_suite(self, name: str) -> bool:
        return getattr(self.spec, name) is not None and not self.runtime.settings.beats_suite(name)

    def _model(self, name: str) -> ModelSpec | None:
        if self._from_suite(name):
            spec: ModelSpec = getattr(self.spec, name)
            return spec.model_copy(update={"params": typed(spec.params)})
        given = getattr(self.runtime.settings, name)
        return None if given is None else ModelSpec(model=given)


def records_of(spec: SuiteSpec, source: SuiteSource) -> "RecordCases | None":
    """None unless `cases:` names folders of records, or their jsonl exports."""
    given = spec.cases if isinstance(spec.cases, list | tuple) else [spec.cases]
    locations = [item for item in given if isinstance(item, str | Path)]
    named = source_files(locations, source.folder)
    if not (paths := list(filter(holds_records, named))):
        if spec.filter:
            problem = "Only eval records can be filtered, and these cases are not records."
            raise InputError(problem, remedy="Remove `filter`.", where=source.where("filter"))
        return None
    if len(paths) < len(named) or not all(source_files([item], source.folder) for item in given):
        raise InputError("Eval records are mixed with other cases.", remedy="Make two suites.")
    from pytest_verdict.suites.of_records import record_cases

    return record_cases(paths, spec, source)
