"""Turning a suite that has candidates into tasks."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations

from pytest_verdict.core.comparison import (
    CONSISTENCY,
    OVERALL,
    PREFERENCE,
    RUBRIC,
    VERSUS,
    ComparisonPlan,
)
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.engine.comparison import ComparisonEvaluator, PairJudge
from pytest_verdict.engine.evaluate import Evaluator
from pytest_verdict.engine.find_metric import MetricSpec
from pytest_verdict.engine.kept_answers import answer_keeper
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.source import SuiteSource
from pytest_verdict.engine.targets import FunctionTarget, ModelTarget, OwnTarget, Target
from pytest_verdict.engine.tasks import LoadedSuite, Task
from pytest_verdict.judges.panel import Limits, PacedJudge, Panel
from pytest_verdict.metrics.metric import Metric, plain_name
from pytest_verdict.metrics.rubric.definitions import OUTPUT_FORMAT
from pytest_verdict.metrics.rubric.rating import Rater
from pytest_verdict.models.resolve import provider_names
from pytest_verdict.models.spec import ModelSpec
from pytest_verdict.suites.comparison.candidates import (
    Candidate,
    ColumnSpec,
    ColumnTarget,
    Entry,
    named_entries,
    read_preferences,
    with_known_metadata,
)
from pytest_verdict.suites.comparison.measures import Measures
from pytest_verdict.suites.comparison.run_config import RunConfig
from pytest_verdict.suites.keys import ComparisonKeys, Overrides, SuiteSpec
from pytest_verdict.suites.load import SuiteLoader
from pytest_verdict.suites.scoring_plan import ScoringPlan


class ComparisonLoader:
    """Each column and judge is read by an ordinary loader, of the suite that has only that one."""

    def __init__(
        self, source: SuiteSource, runtime: Runtime, overrides: Overrides, debugging: bool
    ) -> None:
        self._config: RunConfig | None = None
        self._limits = Limits(nullcontext(), nullcontext(), nullcontext())
        if "cases" not in source.data and source.data.keys() & {"dataset", "protocol"}:
            self._config = source.parse(RunConfig, source.data)
            source, self._limits = (
                self._config.as_suite(source, runtime),
                self._config.limits(runtime),
            )
        self._source, self._runtime, self._debugging = source, runtime, debugging
        self._spec = spec = source.parse(SuiteSpec, source.data)
        if isinstance(spec.cases, Iterator):
            spec.cases = list(spec.cases)
        if spec.mode == "pairwise":
            if overrides.thresholds:
                problem = "Pairwise mode scores no answer by itself, as --evals-metric asks."
                raise self._refuse("mode", problem, "Use the hybrid mode, or leave out the flag.")
            overrides = Overrides(max_not_applicable=overrides.max_not_applicable)
        if spec.min_caught is not None:
            problem = "Faults are not planted in a comparison."
            raise self._refuse("min_caught", problem, "Gate a suite of one candidate on them.")
        self._overrides = overrides
        self._notes = list(self._config.notes()) if self._config else []
        if runtime.settings.mutate:
            self._notes.append("Faults are not planted in a comparison.")
        self._base = self._loader(columns={**(spec.columns or {}), "actual_output": None})
        self._constraints = self._base.finder.constraints
        self._columns: list[SuiteLoader] = []

    def load(self) -> LoadedSuite:
        base, candidates = self._base, self._candidates()
        for case in base.cases:
            self._constraints.read(case)
        self._measures.refuse_what_cannot_hold()
        scoring = self._scoring()
        self._measures.refuse_idle_bars(scoring.metrics)
        targets = [candidate.target for candidate in candidates.values()]
        for loader in self._columns:
            loader.check_fields(scoring, None)
        for target in targets:
            if not isinstance(target, ColumnTarget):
                base.check_fields(scoring, target)
        evaluator = self._evaluator(candidates, scoring)
        comparison = self._comparison(candidates, evaluator, scoring)
        tasks = list(self._tasks(evaluator, comparison))
        custom = scoring.runs_python
        reasons = [loader.reason_to_skip(scoring) for loader in self._judges.values()]
        return LoadedSuite(
            self._plan(scoring, comparison, tasks),
            tasks,
            caps=base.caps,
            targets=targets,
            skip=next(filter(None, reasons), None),
            live=custom or any(isinstance(target, OwnTarget) for target in targets),
            runs_python=custom or any(isinstance(target, FunctionTarget) for target in targets),
        )

    def _loader(self, **changes: object) -> SuiteLoader:
        loader = SuiteLoader(self._source, self._runtime, self._overrides, self._debugging)
        loader.spec, loader.notes = self._spec.model_copy(update=changes), self._notes
        return loader

    def _refuse(self, key: str, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy=remedy, where=self._source.where(key))

    def _candidates(self) -> dict[str, Candidate]:
        spec, entries = self._spec, named_entries(self._source, "candidates")
        if not entries:
            key = next((k for k in self._source.data if k in ComparisonKeys.model_fields), "")
            problem = "This suite has the keys of a comparison, but no candidates."
            raise self._refuse(key, problem, "Name them under `candidates:`.")
        if spec.target is not None:
            problem = "A suite has a target or candidates, not both."
            raise self._refuse("target", problem, "Make the target one of the candidates.")
        if spec.mode != "absolute" and len(entries) < 2:
            problem = f"{spec.mode.capitalize()} mode needs two candidates or more, and has one."
            raise self._refuse("mode", problem, "Add another, or use the absolute mode.")
        candidate = partial(
            Candidate,
            constraints=self._constraints,
            needs_text=spec.mode != "absolute",
            dry_run=self._runtime.settings.dry_run,
            slots=self._limits.inference,
        )
        found = {name: candidate(name, self._target(entry)) for name, entry in entries.items()}
        for one, other in combinations(entries, 2):
            is_model = isinstance(found[one].target, ModelTarget)
            if is_model and entries[one].given == entries[other].given:
                self._notes.append(
                    f"Warning: {one} and {other} are the same model with the same prompt and"
                    " parameters, so they share each answer."
                )
        return found

    def _target(self, entry: Entry) -> Target:
        given = entry.given
        if isinstance(given, str) and ":" not in given and given.lower() not in provider_names():
            given = {"column": given}
        if not isinstance(given, Mapping) or "column" not in given:
            return self._base.choose_target(given, "candidates", entry.key)
        if self._spec.repeats > 1:
            problem = "A recorded answer cannot be repeated."
            raise self._refuse("repeats", problem, "Use judge_repeats to ask the judge again.")
        own = self._source.parse(ColumnSpec, given, "candidates", entry.key)
        columns = dict(self._spec.columns or {})
        columns.update((own.columns or {}).items(), actual_output=own.column)
        self._columns.append(loader := self._loader(columns=columns))
        cases, recorded = self._base.cases, loader.cases
        with self._source.at("candidates", entry.key):
            return ColumnTarget(own, cases, recorded)

    @cached_property
    def _judge_entries(self) -> dict[str, Entry]:
        entries = named_entries(self._source, "judges")
        if entries and self._spec.judge:
            raise self._refuse("judges", "This suite has both `judge` and `judges`.", "Keep one.")
        return entries

    @cached_property
    def _judges(self) -> dict[str, SuiteLoader]:
        if not self._judge_entries or self._runtime.settings.beats_suite("judge"):
            return {self._base.judge.name: self._base}
        loaders = {}
        for name, (given, key) in self._judge_entries.items():
            loaders[name] = self._loader(judge=self._source.parse(ModelSpec, given, "judges", key))
            try:
                loaders[name].judge  # noqa: B018  Opening it refuses a judge that will not do.
            except InputError as error:
                error.where = self._source.where("judges", key)
                raise
        return loaders

    @cached_property
    def _measures(self) -> Measures:
        return Measures(self._source, self._spec, self._base.cases)

    @cached_property
    def _scores_by_rubric(self) -> bool:
        overrides = self._overrides
        return self._measures.uses_rubric(has_other_metrics=bool(overrides.thresholds))

    @property
    def _rater(self) -> Rater:
        return self._base.finder.rater

    @cached_property
    def _weights(self) -> dict[str, float]:
        # The pipeline counts only the metrics that are given a weight.
        rest = 0.0 if self._config else 1.0
        return self._measures.weights(self._rater.rubric, self._judge_entries, rest=rest)

    def _scoring(self) -> ScoringPlan:
        """The suite's own metrics, then those that every comparison takes when it can."""
        spec, measures = self._spec, self._measures
        can_chat = all("chat" in loader.judge.abilities for loader in self._judges.values())
        usual = list(measures.automatic(has_chat_judge=can_chat))
        if self._scores_by_rubric or spec.mode == "pairwise":
            usual[:0] = measures.of_rubric(self._rater.rubric, self._weights)
        if spec.repeats > 1 and not can_chat:
            self._notes.append("Consistency is not measured, as that takes a chat judge.")
        added = {name: MetricSpec() for name in usual if name not in measures.named}
        self._base.spec.metrics = {**spec.metrics, **added}
        scoring = self._base.scoring()
        if OVERALL in usual:
            overall = replace(scoring.metrics.pop(OVERALL), options={"weights": self._weights})
            scoring.metrics = {OVERALL: overall, **scoring.metrics}
        if spec.mode != "absolute":
            scoring.metrics[PREFERENCE] = self._preference()
        return scoring

    def _preference(self) -> Metric:
        """Stands for the pairs in the plan. `ComparisonEvaluator.compare` does the scoring."""
        metric = self._base.finder.resolve(OVERALL, MetricSpec())
        options = {"weights": self._weights, "both_orders": self._spec.both_orders}
        return replace(metric, name=PREFERENCE, threshold=0.0, options=options)

    def _evaluator(
        self, candidates: dict[str, Candidate], scoring: ScoringPlan
    ) -> ComparisonEvaluator:
        spec, judges = self._spec, {name: loader.judge for name, loader in self._judges.items()}
        if self._config and not self._runtime.is_batching:
            judges = {name: PacedJudge(judge, self._limits) for name, judge in judges.items()}
        if spec.weights.keys() - self._judge_entries.keys() and not (
            OVERALL in scoring.metrics or PREFERENCE in scoring.metrics
        ):
            problem = "With no rubric.overall and no pairs, only a judge can have a weight."
            raise self._refuse("weights", problem, "Use the names under `judges`.")
        weights = {name: spec.weights.get(name, 1.0) for name in judges}
        if not all(weights.values()):
            raise self._refuse("weights", "A judge has a weight of 0.", "Remove that judge.")
        panel = Panel(judges, weights, spec.judge_repeats, spec.judge_reduce)
        pairs_only, pair_judge, labels = spec.mode == "pairwise", None, {}
        if spec.mode != "absolute":
            pair_judge = PairJudge(self._rater, panel, self._weights, spec.both_orders, spec.seed)
            labels = read_preferences(self._base.cases, candidates)
        if not labels and any(case.label for case in self._base.cases):
            self._notes.append("Labels are unused: they are for pairs of recorded answers.")
        if pairs_only and any(case.critical for case in self._base.cases):
            self._notes.append(
                "Warning: a critical row cannot fail in pairwise mode, where a pair passes whoever"
                " wins. Use `mode: hybrid`."
            )
        metrics = {
            name: metric
            for name, metric in scoring.metrics.items()
            if name in (CONSISTENCY, OUTPUT_FORMAT) or not (pairs_only or name == PREFERENCE)
        }
        user = self._base.simulated_user()
        evaluators = {}
        for name, candidate in candidates.items():
            is_recorded = isinstance(candidate.target, ColumnTarget)
            keep = None if is_recorded else answer_keeper(self._runtime, self._source, name)
            how = (spec.repeats, spec.language, user, keep)
            evaluators[name] = Evaluator(metrics, panel, candidate, *how)
        return ComparisonEvaluator(evaluators, pair_judge, pairs_only, labels)

    def _comparison(
        self, candidates: dict[str, Candidate], evaluator: ComparisonEvaluator, scoring: ScoringPlan
    ) -> ComparisonPlan:
        """Also turns each gate on a metric into one for every candidate under test."""
        spec, measures, names = self._spec, self._measures, list(candidates)
        scored = evaluator.evaluators[names[0]].metrics
        gates = measures.gates(names, scoring.metrics)
        controls = measures.controls(names, gates)
        rules = [
            rule.model_copy(update={"candidate": name})
            for rule in scoring.rules.values()
            for name in names
            if name not in controls
        ]
        held = {rule.metric for rule in rules} | set(map(plain_name, self._overrides.thresholds))
        if not self._config:
            held |= measures.named.keys()
        scoring.rules = {rule.id: rule for rule in (*rules, *gates)}
        usual = [n for n in scored if n.startswith(RUBRIC) or n == OUTPUT_FORMAT]
        uses_rubric = OVERALL in scoring.metrics or evaluator.pair_judge
        return ComparisonPlan(
            mode=spec.mode,
            candidates={name: each.target.name for name, each in candidates.items()},
            judges={name: loader.judge.name for name, loader in self._judges.items()},
            decided_by=measures.decided_by(scoring.metrics),
            controls=controls,
            only_measured=[name for name in usual if name not in held],
            rubric=self._rater.rubric.name if uses_rubric else None,
            rubric_hash=self._rater.rubric.hash if uses_rubric else None,
            seed=spec.seed,
            run_config=self._config.described() if self._config else None,
        )

    def _tasks(self, evaluator: ComparisonEvaluator, comparison: ComparisonPlan) -> Iterator[Task]:
        alone = [] if evaluator.pairs_only else list(evaluator.evaluators)
        evaluators = {name: partial(evaluator.score, name) for name in alone}
        for name, rival in comparison.pairs if evaluator.pair_judge else ():
            evaluators[f"{name}{VERSUS}{rival}"] = partial(evaluator.compare, name, rival)
        for case in self._base.cases:
            case = with_known_metadata(case).model_copy(update={"metric_labels": {}})
            yield from (Task(case, evaluate, name) for name, evaluate in evaluators.items())

    def _plan(
        self, scoring: ScoringPlan, comparison: ComparisonPlan, tasks: list[Task]
    ) -> SuitePlan:
        if comparison.mode == "pairwise":
            scoring.metrics = {PREFERENCE: scoring.metrics[PREFERENCE]}
        first = next(iter(self._judges.values()))
        first.cases = self._base.cases
        plan = first.plan(scoring, tasks)
        plan.kind, plan.comparison = "comparison", comparison
        content = plan.hash + comparison.model_dump_json()
        plan.hash = hashlib.sha256(content.encode()).hexdigest()[:16]
        if plan.judge:
            plan.judge = ", ".join(comparison.judges.values())
            for metric in plan.metrics.values():
                metric.judge = metric.judge and plan.judge
        plan.notes = list(dict.fromkeys([*plan.notes, *_cautions(plan, comparison)]))
        return plan


def _model_id(name: str) -> str:
    """The same for one model, whichever provider serves it."""
    provider, _, model = name.lower().partition(":")
    known = model and provider in provider_names()
    return model.rpartition("/")[2].removesuffix(":latest") if known else name


def _cautions(plan: SuitePlan, comparison: ComparisonPlan) -> Iterator[str]:
    judges = {_model_id(judge): judge for judge in comparison.judges.values() if plan.judge}
    for name, model in comparison.candidates.items():
        if judge := judges.get(_model_id(model)):
            yield (
                f"Warning: the judge {judge} is also the candidate {name}."
                " Models tend to favour their own answers."
            )
