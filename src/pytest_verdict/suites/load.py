"""Turning a suite as written into tasks, refusing all that can be refused before the run."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.summary import MutationPlan
from pytest_verdict.core.usage import Cap
from pytest_verdict.core.validation import SuiteSource
from pytest_verdict.datasets import load_cases, source_files
from pytest_verdict.datasets.values import typed
from pytest_verdict.engine.evaluate import Evaluator, LoadedSuite, Task
from pytest_verdict.engine.find_metric import MetricFinder, MetricSpec
from pytest_verdict.engine.judge import metric_finder
from pytest_verdict.engine.kept_answers import answer_keeper
from pytest_verdict.engine.model_target import ModelTarget, PromptedModel
from pytest_verdict.engine.rows import is_turn_by_turn, simulation_of, with_last_references
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.targets import EndpointSpec, FunctionTarget, OwnTarget, Target
from pytest_verdict.engine.user_modules import import_function
from pytest_verdict.judges.backend import Backend
from pytest_verdict.judges.panel import Panel
from pytest_verdict.judges.registry import CHAT, judge_kind
from pytest_verdict.models.spec import ModelSpec, provider_names
from pytest_verdict.records import holds_records
from pytest_verdict.suites.keys import Overrides, SuiteSpec
from pytest_verdict.suites.preflight import loopholes, require_fields
from pytest_verdict.suites.scoring_plan import ScoringPlan, reads_data

if TYPE_CHECKING:
    from pytest_verdict.engine.conversation import SimulatedUser
    from pytest_verdict.engine.labels import Label
    from pytest_verdict.suites.of_records import RecordCases

_Model = TypeVar("_Model", bound=ModelSpec)
_NO_SIMULATOR = (
    "A simulated user needs a chat model."
    " Name one with `simulator: PROVIDER:MODEL`, or choose a chat judge with --evals-judge."
)


class NothingToScore(InputError):
    """The suite has no metric."""


@dataclass
class SuiteLoader:
    """Loads a suite with one target or none. A comparison's loader is made of the same steps."""

    source: SuiteSource
    runtime: Runtime
    overrides: Overrides = field(default_factory=Overrides)
    # Lifts the time-out from the user's code, which may be stopped at a breakpoint.
    debugging: bool = False
    labels_file: Path | None = None
    notes: list[str] = field(default_factory=list)

    def load(self) -> LoadedSuite:
        spec, scoring = self.spec, self.scoring(self.spec.metrics)
        cases = scoring.labelled_cases(self.notes)
        target = self._only_target()
        self.check_fields(self.cases, scoring, target)
        user = self.simulated_user() if target else None
        panel = Panel.of(self.judge, spec.judge_repeats, spec.judge_reduce)
        keep = answer_keeper(self.runtime, self.source)
        evaluator = Evaluator(
            scoring.metrics, panel, target, spec.repeats, spec.language, user, keep
        )
        evaluate, mutation = evaluator.evaluate, self._mutation()
        if mutation:
            from pytest_verdict.mutation import Mutator

            evaluate = Mutator(evaluator, cases, mutation).evaluate
        labels = [label for label in self.labels if label.metric in scoring.metrics]
        if labels and cases:
            from pytest_verdict.engine.labels import LabelJudge

            evaluate = LabelJudge(evaluator, evaluate, cases, labels).evaluate
        if target and not target.remembers and any(map(is_turn_by_turn, cases)):
            self.notes.append(
                f"Warning: {target.name} takes neither `messages` nor `session_id`, so it cannot"
                " tell which conversation a turn belongs to."
            )
        tasks = [Task(case, evaluate) for case in cases]
        if self.records:
            tasks += self.records.failing_tasks(list(scoring.metrics))
        suite = self.assemble(scoring, list(scoring.metrics), tasks, [target] if target else [])
        plan = suite.plan
        if labels:
            plan.labels_hash = short_hash(json.dumps(sorted((it.key, it.passed) for it in labels)))
        plan.mutation, plan.min_caught = mutation, self._bar("min_caught")
        plan.generator = spec.generator or (target.name if target else None)
        return suite

    @cached_property
    def spec(self) -> SuiteSpec:
        return self.source.parse(SuiteSpec, self.source.data)

    def refusal(self, key: str, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy=remedy, where=self.source.where(key))

    # The cases

    @cached_property
    def cases(self) -> list[Case]:
        return self.read_cases(self.spec.columns)

    def read_cases(self, columns: Mapping[str, Any] | None) -> list[Case]:
        if self.records:
            self.notes += self.records.notes
            return self.records.cases
        spec = self.spec
        with self.source.at("cases"):
            rows = load_cases(
                spec.cases,
                columns=columns,
                list_separator=spec.list_separator,
                encoding=spec.encoding,
                sheet=spec.sheet,
                format=spec.format,
                base=self.source.folder,
                origin=self.source.where("cases"),
                notes=self.notes,
                as_data=reads_data(spec.metrics, self.overrides),
            )
        return [with_last_references(row) if row.turns else row for row in rows]

    @cached_property
    def records(self) -> "RecordCases | None":
        """None unless `cases:` names folders of records, or their jsonl exports."""
        spec, folder = self.spec, self.source.folder
        given = spec.cases if isinstance(spec.cases, list | tuple) else [spec.cases]
        with self.source.at("cases"):
            named = source_files([item for item in given if isinstance(item, str | Path)], folder)
            if not (paths := list(filter(holds_records, named))):
                if spec.filter:
                    problem = "Only eval records can be filtered, and these cases are not records."
                    raise self.refusal("filter", problem, "Remove `filter`.")
                return None
            if len(paths) < len(named) or not all(source_files([item], folder) for item in given):
                problem = "Eval records are mixed with other cases."
                raise InputError(problem, remedy="Make two suites.")
            from pytest_verdict.suites.of_records import record_cases

            return record_cases(paths, spec, self.source)

    @cached_property
    def labels(self) -> "list[Label]":
        """Those given with `verdict label`."""
        if not ((path := self.labels_file) and path.exists()):
            return []
        from pytest_verdict.engine.labels import NotLabels, read_labels

        try:
            return [label for label in read_labels(path) if label.passed is not None]
        except NotLabels as error:
            if not any(case.origin and case.origin.path == str(path) for case in self.cases):
                self.notes.append(f"Warning: no labels were read. {error}")
            return []

    # What scores them

    @cached_property
    def finder(self) -> MetricFinder:
        return metric_finder(self.source, self.runtime, self._timeout)

    def scoring(self, entries: Mapping[Any, MetricSpec]) -> ScoringPlan:
        scoring = ScoringPlan(self.source, self.finder, self.cases, self.labels)
        scoring.settle(entries, self.overrides)
        with self.source.at("metrics"):
            self.notes += loopholes(self.cases, scoring.metrics.values(), scoring.row_metrics)
        if not scoring.metrics:
            raise NothingToScore(
                "There is nothing to score.",
                remedy="Name a metric with `metrics:` in a suite, or --evals-metric faithfulness.",
                where=self.source.where("metrics"),
            )
        return scoring

    @cached_property
    def judge(self) -> Backend:
        model, in_suite = self._model("judge"), self._from_suite("judge")
        assert model is not None
        try:
            return self.open_judge(model, in_suite=in_suite)
        except InputError as error:
            place = self.source.where("judge") if in_suite else None
            error.where = error.where or place or self.runtime.settings.origins.get("judge")
            raise

    @cached_property
    def judges(self) -> dict[str, Backend]:
        return {self.judge.name: self.judge}

    def open_judge(self, model: ModelSpec, *, in_suite: bool) -> Backend:
        prompts: Path | None = self.runtime.settings.prompts
        if self.spec.prompts and self._from_suite("prompts"):
            prompts = self.source.folder / self.spec.prompts
        return self.runtime.backend(
            model,
            decomposer=self._model("decomposer"),
            prompts=prompts,
            capped=self._capped,
            folder=self.source.folder if in_suite else None,
        )

    def _mutation(self) -> MutationPlan | None:
        settings = self.runtime.settings
        if settings.mutate:
            return MutationPlan(most_faults=settings.mutate_faults, seed=settings.mutate_seed)
        if self.overrides.min_caught is not None:
            problem = "min_caught is a gate on planted faults, and none are planted."
            raise InputError(problem, remedy="Add --evals-mutate.", where="--evals-gate")
        return None

    # What answers them

    def _only_target(self) -> Target | None:
        if self.spec.target is not None:
            return self.open_target(self.spec.target, "target")
        if self.records:
            problem = "Eval records hold no outputs, so this suite needs a target."
            remedy = "Add `target:`, or name the folder to pytest to check the records."
            raise self.refusal("cases", problem, remedy)
        if self.spec.repeats > 1:
            remedy = "Add a target, or use judge_repeats to ask the judge again."
            raise self.refusal("repeats", "There is no target to repeat.", remedy)
        return None

    def open_target(self, given: object, *keys: object) -> Target:
        """The target for `given`, which stands under `keys` in the suite."""
        with self.source.at(*keys):
            target = self._target(given, keys)
        if isinstance(target, OwnTarget):
            self.notes.append("What a Python or HTTP target spends on its own is not counted.")
        return target

    def _target(self, given: object, keys: Sequence[object]) -> Target:
        source, runtime, timeout = self.source, self.runtime, self._timeout
        if callable(given):
            name = getattr(given, "__qualname__", type(given).__qualname__)
            return FunctionTarget(given, name, runtime, timeout)
        if isinstance(given, str):
            if given.startswith(("http://", "https://")):
                given = {"url": given}
            elif given.partition(":")[0].lower() in provider_names():
                given = {"model": given}
            elif ":" in given:
                function = import_function(given, source.folder, runtime.settings.root)
                return FunctionTarget(function, str(given), runtime, timeout)
        if not isinstance(given, Mapping):
            remedy = "Give module:function, an http(s) URL or PROVIDER:MODEL."
            raise InputError(f"{given!r} is not a target.", remedy=remedy)
        if "url" in given:
            from pytest_verdict.engine.endpoint import EndpointTarget

            return EndpointTarget(source.parse(EndpointSpec, given, *keys), runtime, timeout)
        model = source.parse(PromptedModel, given, *keys, beside=["url"])
        return ModelTarget(with_typed_params(model), runtime, capped=self._capped)

    def check_fields(self, cases: list[Case], scoring: ScoringPlan, target: Target | None) -> None:
        bare = self.source.data.get("cases") == self.source.path
        require_fields(cases, scoring.metrics.values(), target, bare=bare)
        if target is not None:
            self.notes += target.check(cases)

    def simulated_user(self) -> "SimulatedUser | None":
        """`None` if no row needs one, or if the suite is to be skipped for want of one."""
        if not any(map(simulation_of, self.cases)):
            return None
        if (model := self._simulator) is None:
            if self.spec.requires:
                return None
            raise InputError(_NO_SIMULATOR, where=self.source.where("cases"), reason="judge_unable")
        with self.source.at("simulator"):
            self.runtime.check_model(model, capped=self._capped)
        from pytest_verdict.engine.conversation import SimulatedUser

        return SimulatedUser(model, self.runtime.gateway, self.spec.language)

    @cached_property
    def _simulator(self) -> ModelSpec | None:
        if self.spec.simulator:
            return with_typed_params(self.spec.simulator)
        models = filter(None, map(self._model, ("judge", "decomposer")))
        return next((model for model in models if judge_kind(model) is CHAT), None)

    # The whole

    def assemble(
        self, scoring: ScoringPlan, planned: list[str], tasks: list[Task], targets: list[Target]
    ) -> LoadedSuite:
        """`planned` names the metrics by which the items pass or fail."""
        budget, custom = self.spec.budget, scoring.runs_python
        return LoadedSuite(
            self._plan(scoring, planned, tasks),
            tasks,
            caps=() if budget is None else (Cap(self.source.name, budget),),
            targets=targets,
            skip=self._reason_to_skip(scoring),
            live=custom or any(isinstance(target, OwnTarget) for target in targets),
            runs_python=custom or any(isinstance(target, FunctionTarget) for target in targets),
        )

    def _plan(self, scoring: ScoringPlan, planned: list[str], tasks: list[Task]) -> SuitePlan:
        first = next(iter(self.judges.values()))
        judged_by = ", ".join(judge.name for judge in self.judges.values())
        metrics = {name: scoring.plan_of(name, first, judged_by) for name in planned}
        is_judged = any(plan.judge for plan in metrics.values())
        cases = json.dumps(list(map(_task_of, self.cases)))
        versions = json.dumps({name: plan.version for name, plan in metrics.items()})
        return SuitePlan(
            name=self.source.name,
            hash=short_hash(f"[{cases}, {versions}]"),
            cases_hash=short_hash(cases),
            judge=judged_by if is_judged else None,
            metrics=metrics,
            rules=list(scoring.rules.values()),
            max_not_applicable=self._bar("max_not_applicable"),
            all_items=[task.name for task in tasks],
            notes=[*self.notes, *([first.caveat] if is_judged and first.caveat else [])],
        )

    def _reason_to_skip(self, scoring: ScoringPlan) -> str | None:
        """Why a judge will not do, if the suite would rather be skipped than refused."""
        if self.spec.requires and any(map(simulation_of, self.cases)) and not self._simulator:
            return _NO_SIMULATOR
        try:
            for judge in self.judges.values():
                scoring.require_abilities(judge)
        except InputError as error:
            if self.spec.requires is None:
                raise
            return f"{error.problem} {error.remedy}"
        return None

    # Keys that the command line or the settings may give too

    def _from_suite(self, name: str) -> bool:
        return getattr(self.spec, name) is not None and not self.runtime.settings.beats_suite(name)

    def _model(self, name: str) -> ModelSpec | None:
        if self._from_suite(name):
            own: ModelSpec = getattr(self.spec, name)
            return with_typed_params(own)
        given = getattr(self.runtime.settings, name)
        return None if given is None else ModelSpec(model=given)

    def _bar(self, name: str) -> float | None:
        bars = (getattr(keys, name) for keys in (self.overrides, self.spec))
        return next((bar for bar in bars if bar is not None), None)

    @property
    def _timeout(self) -> float | None:
        if self.debugging:
            return None
        return self.spec.timeout if self._from_suite("timeout") else self.runtime.settings.timeout

    @property
    def _capped(self) -> bool:
        return self.spec.budget is not None


def with_typed_params(model: _Model) -> _Model:
    return model.model_copy(update={"params": typed(model.params)})


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _task_of(case: Case) -> tuple[object, ...]:
    """What a row asks. A plain row has only the fields that its suite's hash has always had."""
    asked = (case.id, case.input, case.expected_output)
    return (*asked, case.turns, case.simulate) if is_turn_by_turn(case) else asked
