"""Turning a suite that has candidates into tasks: what it measures, and whom it holds to that."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import (
    CONSISTENCY,
    OVERALL,
    PREFERENCE,
    RUBRIC,
    VERSUS,
    ComparisonPlan,
)
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.engine.comparison import ComparisonEvaluator, PairJudge
from pytest_verdict.engine.evaluate import Evaluator, LoadedSuite, Task
from pytest_verdict.engine.find_metric import MetricSpec
from pytest_verdict.engine.kept_answers import answer_keeper
from pytest_verdict.engine.model_target import ModelTarget
from pytest_verdict.engine.targets import Target
from pytest_verdict.judges.backend import Backend
from pytest_verdict.judges.panel import PacedJudge, Panel
from pytest_verdict.metrics.registry import plain_name
from pytest_verdict.metrics.rubric.constraints import OUTPUT_FORMAT, stated_constraints
from pytest_verdict.metrics.rubric.rating import is_called_for
from pytest_verdict.models.spec import ModelSpec, provider_names
from pytest_verdict.suites.candidates import (
    Candidate,
    ColumnSpec,
    ColumnTarget,
    as_compared,
    controls_among,
    named_entries,
    read_preferences,
    rival_rules,
    self_judging,
)
from pytest_verdict.suites.keys import ComparisonKeys, Overrides
from pytest_verdict.suites.load import SuiteLoader, short_hash, with_typed_params
from pytest_verdict.suites.run_config import RunConfig
from pytest_verdict.suites.scoring_plan import ScoringPlan


@dataclass
class ComparisonLoader(SuiteLoader):
    def __post_init__(self) -> None:
        self._config: RunConfig | None = None
        if "cases" not in self.source.data and self.source.data.keys() & {"dataset", "protocol"}:
            self._config = self.source.parse(RunConfig, self.source.data)
            self.source = self._config.as_suite(self.source, self.runtime)
            self.notes += self._config.notes()
        # Each column reads the rows again.
        if isinstance(self.spec.cases, Iterator):
            self.spec.cases = list(self.spec.cases)
        self._named = {plain_name(str(key)): entry for key, entry in self.spec.metrics.items()}
        self._candidate_entries = named_entries(self.source, "candidates")
        self._judge_entries = named_entries(self.source, "judges")
        self._judges_pairs = self.spec.mode != "absolute"
        self._pairs_only = self.spec.mode == "pairwise"

    def load(self) -> LoadedSuite:
        self._refuse_keys_that_cannot_hold()
        if self._pairs_only:
            self.overrides = Overrides(max_not_applicable=self.overrides.max_not_applicable)
        if self.runtime.settings.mutate:
            self.notes.append("Faults are not planted in a comparison.")
        # Were a damaged record left out, a candidate could win without it.
        if self.records and (faults := [it.fault for it in self.records.damaged if it.fault]):
            raise faults[0]
        targets = self._targets()
        for case in self.cases:
            self.finder.constraints.read(case)  # Refuses faulty ones before the run.
        scoring = self._scoring()
        for target in targets.values():
            if isinstance(target, ColumnTarget):
                self.check_fields(target.recorded, scoring, None)
            else:
                self.check_fields(self.cases, scoring, target)
        evaluator = self._evaluator(targets, scoring)
        comparison = self._comparison(targets, scoring)
        tasks = list(self._tasks(evaluator, comparison))
        planned = [PREFERENCE] if self._pairs_only else list(scoring.metrics)
        suite = self.assemble(scoring, planned, tasks, list(targets.values()))
        plan = suite.plan
        plan.kind, plan.comparison = "comparison", comparison
        plan.hash = short_hash(plan.hash + comparison.model_dump_json())
        plan.notes += self_judging(comparison) if plan.judge else ()
        plan.notes = list(dict.fromkeys(plan.notes))
        return suite

    @cached_property
    def cases(self) -> list[Case]:
        return self.read_cases({**(self.spec.columns or {}), "actual_output": None})

    def _refuse_keys_that_cannot_hold(self) -> None:
        spec = self.spec
        if self._pairs_only and self.overrides.thresholds:
            problem = "Pairwise mode scores no answer by itself, as --evals-metric asks."
            raise self.refusal("mode", problem, "Use the hybrid mode, or leave out the flag.")
        if spec.min_caught is not None:
            problem = "Faults are not planted in a comparison."
            raise self.refusal("min_caught", problem, "Gate a suite of one candidate on them.")
        if not self._candidate_entries:
            key = next((k for k in self.source.data if k in ComparisonKeys.model_fields), "")
            problem = "This suite has the keys of a comparison, but no candidates."
            raise self.refusal(key, problem, "Name them under `candidates:`.")
        if spec.target is not None:
            problem = "A suite has a target or candidates, not both."
            raise self.refusal("target", problem, "Make the target one of the candidates.")
        if self._judges_pairs and len(self._candidate_entries) < 2:
            problem = f"{spec.mode.capitalize()} mode needs two candidates or more, and has one."
            raise self.refusal("mode", problem, "Add another, or use the absolute mode.")
        if self._judge_entries and spec.judge:
            raise self.refusal("judges", "This suite has both `judge` and `judges`.", "Keep one.")
        for key, entry in spec.metrics.items():
            name, where = plain_name(str(key)), self.source.where("metrics", key)
            if self._pairs_only and (entry.model_fields_set or not name.startswith(RUBRIC)):
                raise InputError(
                    "Pairwise mode scores no answer by itself, so it only takes the names of"
                    " rubric metrics.",
                    remedy="Use `mode: hybrid` for other metrics, thresholds and their gates.",
                    where=where,
                )
            if entry.agreement is not None:
                problem = "A label of pass or fail cannot be about several candidates' answers."
                raise InputError(problem, remedy="Remove `agreement`.", where=where)
            if name == CONSISTENCY and spec.repeats < 2:
                problem = f"{CONSISTENCY} needs several answers from each candidate."
                raise InputError(problem, remedy="Add `repeats: 3`.", where=where)

    # Who answers, and who judges

    def _targets(self) -> dict[str, Target]:
        entries = self._candidate_entries
        targets = {name: self._column_or_target(*entry) for name, entry in entries.items()}
        for one, other in combinations(entries, 2):
            if isinstance(targets[one], ModelTarget) and entries[one].given == entries[other].given:
                self.notes.append(
                    f"Warning: {one} and {other} are the same model with the same prompt and"
                    " parameters, so they share each answer."
                )
        return targets

    def _column_or_target(self, given: object, key: object) -> Target:
        if isinstance(given, str) and ":" not in given and given.lower() not in provider_names():
            given = {"column": given}
        if not isinstance(given, Mapping) or "column" not in given:
            return self.open_target(given, "candidates", key)
        if self.spec.repeats > 1:
            problem = "A recorded answer cannot be repeated."
            raise self.refusal("repeats", problem, "Use judge_repeats to ask the judge again.")
        own = self.source.parse(ColumnSpec, given, "candidates", key)
        columns = dict(self.spec.columns or {})
        columns.update((own.columns or {}).items(), actual_output=own.column)
        cases, recorded = self.cases, self.read_cases(columns)
        with self.source.at("candidates", key):
            return ColumnTarget(own, cases, recorded)

    @cached_property
    def judges(self) -> dict[str, Backend]:
        if not self._judge_entries or self.runtime.settings.beats_suite("judge"):
            return {self.judge.name: self.judge}
        judges = {}
        for name, (given, key) in self._judge_entries.items():
            model = with_typed_params(self.source.parse(ModelSpec, given, "judges", key))
            try:
                judges[name] = self.open_judge(model, in_suite=True)
            except InputError as error:
                error.where = self.source.where("judges", key)
                raise
        return judges

    # What is measured

    def _scoring(self) -> ScoringPlan:
        """The suite's own metrics, then those that every comparison takes when it can."""
        usual = self._rubric_metrics()
        if any(stated_constraints(case).output_format.kind != "free_text" for case in self.cases):
            usual.append(OUTPUT_FORMAT)
        if self.spec.repeats > 1:
            if all("chat" in judge.abilities for judge in self.judges.values()):
                usual.append(CONSISTENCY)
            else:
                self.notes.append("Consistency is not measured, as that takes a chat judge.")
        added = {name: MetricSpec() for name in usual if name not in self._named}
        scoring = self.scoring({**self.spec.metrics, **added})
        if OVERALL in usual:
            overall = replace(scoring.metrics.pop(OVERALL), options={"weights": self._weights})
            scoring.metrics = {OVERALL: overall, **scoring.metrics}
        if self._judges_pairs:
            # This stands for the pairs in the plan. `ComparisonEvaluator.compare` does the scoring.
            options = {"weights": self._weights, "both_orders": self.spec.both_orders}
            overall = self.finder.resolve(OVERALL, MetricSpec())
            preference = replace(overall, name=PREFERENCE, threshold=0.0, options=options)
            scoring.metrics[PREFERENCE] = preference
        self._refuse_idle_bars(scoring)
        return scoring

    def _rubric_metrics(self) -> list[str]:
        """A suite gets the rubric if it asks for that, or for nothing."""
        named = any(name.startswith(RUBRIC) and name != CONSISTENCY for name in self._named)
        in_rows = any(case.grader or case.checks for case in self.cases)
        has_others = self._named or self.overrides.thresholds or in_rows
        if has_others and not (named or self.spec.rubric or self._pairs_only):
            return []
        criteria = self.finder.rater.rubric.criteria
        return [OVERALL] + [
            RUBRIC + name
            for name in self._weights
            # A context may come with the answer, so the cases do not yet tell.
            if criteria[name].applies == "with context"
            or any(is_called_for(criteria[name], case) for case in self.cases)
        ]

    @cached_property
    def _weights(self) -> dict[str, float]:
        """Of the rubric's metrics that make up the overall score."""
        criteria, given = self.finder.rater.rubric.criteria, {}
        for key, weight in self.spec.weights.items():
            if (name := plain_name(key).removeprefix(RUBRIC)) in criteria:
                given[name] = weight
            elif key not in self._judge_entries:
                raise InputError(
                    f"{key!r} is neither a metric of the rubric nor a judge.",
                    remedy=suggest(key, [*criteria, *self._judge_entries]),
                    where=self.source.where("weights", key),
                )
        named = [name for name in criteria if RUBRIC + name in self._named]
        chosen = named if named and OVERALL not in self._named else list(criteria)
        # The pipeline counts only the metrics that are given a weight.
        rest = 0.0 if given and self._config else 1.0
        return {name: given.get(name, rest) for name in chosen}

    def _refuse_idle_bars(self, scoring: ScoringPlan) -> None:
        """A bar on a metric that no case calls for could never fail."""
        for name, entry in self._named.items():
            metric = scoring.metrics.get(name)
            # A context may come with the answer, so the cases do not yet tell.
            cases = (case.model_copy(update={"context": ["Any."]}) for case in self.cases)
            has_bar = entry.model_fields_set
            if has_bar and metric and metric.condition and not any(map(metric.concerns, cases)):
                raise InputError(
                    f"{metric.name} has a bar, but no case calls for it.",
                    remedy="Give the cases the constraints or reference it needs, or remove it.",
                    where=self.source.where("metrics", scoring.keys.get(name)),
                )

    # How it is run

    def _evaluator(self, targets: dict[str, Target], scoring: ScoringPlan) -> ComparisonEvaluator:
        spec, runtime, judges = self.spec, self.runtime, self.judges
        limits = self._config.limits(runtime) if self._config else None
        if limits and not runtime.is_batching:
            judges = {name: PacedJudge(judge, limits) for name, judge in judges.items()}
        uses_rubric = OVERALL in scoring.metrics or self._judges_pairs
        if spec.weights.keys() - self._judge_entries.keys() and not uses_rubric:
            problem = "With no rubric.overall and no pairs, only a judge can have a weight."
            raise self.refusal("weights", problem, "Use the names under `judges`.")
        weights = {name: spec.weights.get(name, 1.0) for name in judges}
        if not all(weights.values()):
            raise self.refusal("weights", "A judge has a weight of 0.", "Remove that judge.")
        panel = Panel(judges, weights, spec.judge_repeats, spec.judge_reduce)
        pair_judge, labels = None, {}
        if self._judges_pairs:
            rater = self.finder.rater
            pair_judge = PairJudge(rater, panel, self._weights, spec.both_orders, spec.seed)
            labels = read_preferences(self.cases, targets)
        if not labels and any(case.label for case in self.cases):
            self.notes.append("Labels are unused: they are for pairs of recorded answers.")
        if self._pairs_only and any(case.critical for case in self.cases):
            self.notes.append(
                "Warning: a critical row cannot fail in pairwise mode, where a pair passes whoever"
                " wins. Use `mode: hybrid`."
            )
        metrics = {name: scoring.metrics[name] for name in self._scored_alone(scoring)}
        constraints, slots = self.finder.constraints, limits.inference if limits else nullcontext()
        user, dry_run, evaluators = self.simulated_user(), runtime.settings.dry_run, {}
        for name, target in targets.items():
            candidate = Candidate(name, target, constraints, self._judges_pairs, dry_run, slots)
            is_recorded = isinstance(target, ColumnTarget)
            keep = None if is_recorded else answer_keeper(runtime, self.source, name)
            evaluators[name] = Evaluator(
                metrics, panel, candidate, spec.repeats, spec.language, user, keep
            )
        return ComparisonEvaluator(evaluators, pair_judge, self._pairs_only, labels)

    def _scored_alone(self, scoring: ScoringPlan) -> list[str]:
        if self._pairs_only:
            return [name for name in scoring.metrics if name in (CONSISTENCY, OUTPUT_FORMAT)]
        return [name for name in scoring.metrics if name != PREFERENCE]

    def _tasks(self, evaluator: ComparisonEvaluator, comparison: ComparisonPlan) -> Iterator[Task]:
        alone = [] if self._pairs_only else comparison.candidates
        items = {name: partial(evaluator.score, name) for name in alone}
        for name, rival in comparison.pairs if self._judges_pairs else ():
            items[f"{name}{VERSUS}{rival}"] = partial(evaluator.compare, name, rival)
        for case in map(as_compared, self.cases):
            yield from (Task(case, evaluate, name) for name, evaluate in items.items())

    def _comparison(self, targets: dict[str, Target], scoring: ScoringPlan) -> ComparisonPlan:
        """Also turns each gate on a metric into one for every candidate under test."""
        metrics = scoring.metrics
        decided_by = OVERALL if OVERALL in metrics else next(iter(metrics))
        if self._judges_pairs:
            decided_by = PREFERENCE
        gates = rival_rules(self.source, self.spec, targets, metrics, decided_by)
        controls = controls_among(self.source, self.spec, targets, gates)
        rules = [
            rule.model_copy(update={"candidate": name})
            for rule in scoring.rules.values()
            for name in targets
            if name not in controls
        ]
        scoring.rules = {rule.id: rule for rule in (*rules, *gates)}
        held = {rule.metric for rule in rules} | set(map(plain_name, self.overrides.thresholds))
        if not self._config:
            held |= self._named.keys()
        rubric = self.finder.rater.rubric if OVERALL in metrics or self._judges_pairs else None
        return ComparisonPlan(
            mode=self.spec.mode,
            candidates={name: target.name for name, target in targets.items()},
            judges={name: judge.name for name, judge in self.judges.items()},
            decided_by=decided_by,
            controls=controls,
            only_measured=[
                name
                for name in self._scored_alone(scoring)
                if name not in held and (name.startswith(RUBRIC) or name == OUTPUT_FORMAT)
            ],
            rubric=rubric.name if rubric else None,
            rubric_hash=rubric.hash if rubric else None,
            seed=self.spec.seed,
            run_config=self._config.described() if self._config else None,
        )
