"""Which metrics and gates a suite has, and which of its rows' labels are about each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from pytest_verdict.analysis.outcomes import label_of, misspelt_labels, with_label_for
from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.plan import GateRule, MetricPlan
from pytest_verdict.core.validation import SuiteSource
from pytest_verdict.engine.custom import CustomFunction
from pytest_verdict.engine.evaluate import plan_metric
from pytest_verdict.engine.find_metric import MetricFinder, MetricSpec, require_ability
from pytest_verdict.engine.rows import CHECKS
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.criteria import labelled_example
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.registry import find_metric
from pytest_verdict.suites.keys import Overrides

if TYPE_CHECKING:
    from pytest_verdict.engine.labels import Label


def reads_data(entries: Mapping[Any, MetricSpec], overrides: Overrides) -> bool:
    """Whether a metric may want an answer that is a list or mapping whole."""
    named = [entry.metric or key for key, entry in entries.items()]
    named += [*overrides.thresholds, *(rule.metric for rule in overrides.gates)]
    return any(callable(n) or ":" in str(n) or n in ("json_match", "set_match") for n in named)


@dataclass
class ScoringPlan:
    source: SuiteSource
    finder: MetricFinder
    cases: list[Case]
    labels: "Sequence[Label]"
    metrics: dict[str, Metric] = field(default_factory=dict)
    rules: dict[str, GateRule] = field(default_factory=dict)
    # For each metric, its key under `metrics:`, to point errors at.
    keys: dict[str, object] = field(default_factory=dict)
    # What the rows name under `checks`.
    row_metrics: list[Metric] = field(default_factory=list)
    _checks: Metric | None = None

    @property
    def runs_python(self) -> bool:
        every = (*self.metrics.values(), *self.row_metrics)
        return any(isinstance(metric.function, CustomFunction) for metric in every)

    def settle(self, entries: Mapping[Any, MetricSpec], overrides: Overrides) -> None:
        """From the suite's `entries`, then its rows, and last the command line."""
        # Found first, so that the suite can give `checks` a threshold and gates.
        self._find_row_checks(entries)
        for key, entry in entries.items():
            self._add_declared(key, entry)
        if self._checks:
            self.metrics.setdefault(CHECKS, self._checks)
        self._add_row_graders()
        self._add_overrides(overrides)
        self._check_tags()

    def _find_row_checks(self, entries: Mapping[Any, MetricSpec]) -> None:
        if not any(case.checks or case.turns for case in self.cases):
            return
        own = entries.get(CHECKS)
        if CHECKS in self.finder.known_names or (own and (own.model_extra or own.metric)):
            return  # The project has a metric of its own by that name.
        beside = [self._resolve(key, entry) for key, entry in entries.items() if key != CHECKS]
        if checks := self.finder.row_checks(self.cases, beside):
            self._checks, self.row_metrics = checks.as_metric(), checks.metrics

    def _add_declared(self, key: object, entry: MetricSpec) -> None:
        metric = self._resolve(key, entry)
        if metric.name in self.metrics:
            raise InputError(
                f"Two metrics are called {metric.name}.",
                remedy="Give one a name of its own: `NAME: {metric: ...}`.",
                where=self.source.where("metrics", key),
            )
        self.metrics[metric.name], self.keys[metric.name] = metric, key
        for tag, gates in [(None, entry), *entry.tags.items()]:
            for kind in ("agreement", "mean", "pass_rate"):
                if (bar := getattr(gates, kind, None)) is not None:
                    self._add_rule(GateRule(metric=metric.name, kind=kind, value=bar, tag=tag))

    def _add_row_graders(self) -> None:
        if not (graded := [case for case in self.cases if case.grader]):
            return
        from pytest_verdict.graders import needs_chat_judge, parse_grader
        from pytest_verdict.metrics.graded import has_nothing_to_grade_by

        metric = self._named("grader")
        for case in graded:
            try:
                golds = [case.expected_output, *(case.acceptable or ())]
                gold = next((gold for gold in golds if gold is not None), None)
                if not has_nothing_to_grade_by(case):
                    parse_grader(case.grader or {}, gold=gold, choices=case.choices)
                if needs_chat_judge(case.grader or {}):
                    metric = replace(metric, asks="chat")
            except InputError as error:
                error.where = case.origin
                raise
        self.metrics["grader"] = replace(metric, condition=self._needs_grader)

    def _needs_grader(self, case: Case) -> bool:
        """Under a gate, a row with no grader is an error, or the gate would go by the rest."""
        gates = (rule for rule in self.rules.values() if rule.metric == "grader")
        return case.grader is not None or any(rule.selects(case) for rule in gates)

    def _add_overrides(self, overrides: Overrides) -> None:
        had_metrics = bool(self.metrics)
        for name, threshold in overrides.thresholds.items():
            metric = self._named(name, "--evals-metric")
            changed = metric if threshold is None else replace(metric, threshold=threshold)
            self.metrics[metric.name] = changed
        for rule in overrides.gates:
            # A run may hold suites of many kinds, so a gate goes only to those that it fits.
            try:
                metric = self._named(rule.metric, "--evals-gate")
            except InputError:
                if had_metrics:
                    continue
                raise
            fits = metric.name in self.metrics or any(map(metric.has_fields, self.cases))
            if (fits and any(map(rule.selects, self.cases))) or not had_metrics:
                self.metrics[metric.name] = metric
                self._add_rule(rule.model_copy(update={"metric": metric.name}))
                overrides.applied.add(rule)

    def _check_tags(self) -> None:
        for rule in self.rules.values():
            if not any(map(rule.selects, self.cases)):
                tags = {tag for case in self.cases for tag in case.tags}
                raise InputError(
                    f"No case has the tag {rule.tag!r}.",
                    remedy=suggest(rule.tag or "", tags) if tags else "Add a tags column.",
                    where=self.source.where("metrics", self.keys.get(rule.metric), "tags"),
                )

    def _resolve(self, key: object, entry: MetricSpec) -> Metric:
        if key != CHECKS or self._checks is None:
            return self.finder.resolve(key, entry, self._examples_in_row)
        return replace(self._checks, threshold=1.0 if entry.threshold is None else entry.threshold)

    def _named(self, name: str, flag: str | None = None) -> Metric:
        if name in self.metrics:
            return self.metrics[name]
        try:
            metric = self._resolve(name, MetricSpec())
        except InputError as error:
            error.where = flag
            raise
        return self.metrics.get(metric.name, metric)

    def _add_rule(self, rule: GateRule) -> None:
        self.rules[rule.id] = rule

    def require_abilities(self, judge: Backend) -> None:
        for metric in (*self.row_metrics, *self.metrics.values()):
            with self.source.at("metrics", self.keys.get(metric.name)):
                require_ability(metric, judge)

    def plan_of(self, name: str, first_judge: Backend, judged_by: str) -> MetricPlan:
        metric = self.metrics[name]
        plan = plan_metric(metric, first_judge)
        plan.judge = plan.judge and judged_by
        plan.examples = self._rows_shown_to(metric)
        if (known := find_metric(name)) is None or known.description != metric.description:
            plan.about = metric.description
        return plan

    def labelled_cases(self, notes: list[str]) -> list[Case]:
        """Settle which metric the plain `label` is about, and check that labels can be read."""
        cases = self.cases
        gated = [rule.metric for rule in self.rules.values() if rule.kind == "agreement"]
        notes.extend(misspelt_labels(cases, self.metrics))
        if any(case.label for case in cases):
            own = {name for case in cases for name in case.metric_labels}
            free = [name for name in self.metrics if name.lower() not in own]
            owners = [name for name in gated if name in free] or free
            if len(owners) == 1:
                cases = [with_label_for(case, owners[0]) for case in cases]
            elif owners:
                notes.append(
                    f"The label column is unused, as it could be about {' or '.join(owners)}."
                    f" Name it label.{owners[0]} to check the judge against it."
                )
        in_file = {label.metric for label in self.labels}
        for name in sorted(in_file - self.metrics.keys()):
            notes.append(f"The labels for {name} are unused, as the suite has no such metric.")
        for name in self.metrics:
            labelled = [label_of(case, name) is not None for case in cases if case.metric_labels]
            if name in gated and name not in in_file and not any(labelled):
                raise InputError(
                    f"The agreement gate on {name} has no labels to go by.",
                    remedy=f"Add a column label.{name} that says true or false. Or run once"
                    " without the gate, and then `verdict label`.",
                    where=self.source.where("metrics", self.keys.get(name), "agreement"),
                )
        return cases

    def _examples_in_row(self, metric: str, id: str) -> list[str]:
        """One for each labelled answer of this row. Empty if there is no such row."""
        given = (label for label in self.labels if (label.id, label.metric) == (id, metric))
        if found := [labelled_example(each.case, bool(each.passed), each.note) for each in given]:
            return found
        for case in (case for case in self.cases if case.id == id):
            passed = label_of(with_label_for(case, metric), metric)
            if passed is None or case.actual_output is None:
                problem = f"The row {id} has no label for {metric}, so it cannot be an example."
                raise InputError(problem, remedy="Label it with `verdict label`, or remove it.")
            return [labelled_example(case, passed, "")]
        # Beside criteria, a misspelt id would otherwise pass for a remark.
        ids = {label.id for label in self.labels if label.metric == metric}
        for meant in get_close_matches(id, ids, 1, cutoff=0.8):
            remedy = f"Did you mean {meant!r}?"
            raise InputError(f"No row {id!r} is labelled for {metric}.", remedy=remedy)
        return []

    def _rows_shown_to(self, metric: Metric) -> list[str]:
        """The ids of the rows whose verdicts the metric's judge has been told."""
        ids = set(metric.example_rows)
        rows = [*self.cases, *(label.case for label in self.labels)]
        for question, output in metric.example_answers:
            same = (row for row in rows if (row.actual_output or "").strip() == output)
            ids.update(row.id or "" for row in same if question in (None, row.question.strip()))
        return sorted(ids)
