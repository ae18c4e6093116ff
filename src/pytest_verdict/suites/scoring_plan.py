"""Which metrics and gates a suite has, once the command line has had its say."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pytest_verdict.analysis.outcomes import label_of, misspelt_labels, with_label_for
from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.plan import GateRule
from pytest_verdict.engine.checks import CHECKS
from pytest_verdict.engine.custom import CustomFunction
from pytest_verdict.engine.find_metric import MetricFinder, MetricSpec
from pytest_verdict.engine.source import SuiteSource
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.suites.examples import LabelledRows
from pytest_verdict.suites.keys import Overrides, SuiteSpec


@dataclass
class ScoringPlan:
    source: SuiteSource
    finder: MetricFinder
    labelled: LabelledRows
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

    def add_declared(self, spec: SuiteSpec) -> None:
        for key, entry in spec.metrics.items():
            metric = self._resolve(key, entry)
            if metric.name in self.metrics:
                raise InputError(
                    f"Two metrics are called {metric.name}.",
                    remedy="Give one a name of its own: `NAME: {metric: ...}`.",
                    where=self.source.where("metrics", key),
                )
            self.metrics[metric.name], self.keys[metric.name] = metric, key
            bars = [(None, "agreement", entry.agreement)]
            for tag, gates in [(None, entry), *entry.tags.items()]:
                bars += [(tag, "mean", gates.mean), (tag, "pass_rate", gates.pass_rate)]  # type: ignore[list-item]
            for tag, kind, value in bars:
                if value is not None:
                    self._add_rule(GateRule(metric=metric.name, kind=kind, value=value, tag=tag))
        if self._checks:
            self.metrics.setdefault(CHECKS, self._checks)

    def add_row_graders(self, cases: Sequence[Case]) -> None:
        if not (graded := [case for case in cases if case.grader]):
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

    def add_row_checks(self, cases: Sequence[Case], spec: SuiteSpec) -> None:
        """Before the suite's own metrics, so that it can give `checks` a threshold and gates."""
        if not any(case.checks or case.turns for case in cases):
            return
        own = spec.metrics.get(CHECKS)
        if CHECKS in self.finder.known_names or (own and (own.model_extra or own.metric)):
            return  # The project has a metric of its own by that name.
        beside = [self._resolve(*item) for item in spec.metrics.items() if item[0] != CHECKS]
        if checks := self.finder.row_checks(cases, beside):
            self._checks, self.row_metrics = checks.as_metric(), checks.metrics

    def _resolve(self, key: object, entry: MetricSpec) -> Metric:
        if key != CHECKS or self._checks is None:
            return self.finder.resolve(key, entry, self.labelled.examples)
        return replace(self._checks, threshold=1.0 if entry.threshold is None else entry.threshold)

    def add_overrides(self, overrides: Overrides, cases: Sequence[Case]) -> None:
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
            fits = metric.name in self.metrics or any(map(metric.has_fields, cases))
            if (fits and any(map(rule.selects, cases))) or not had_metrics:
                self.metrics[metric.name] = metric
                self._add_rule(rule.model_copy(update={"metric": metric.name}))
                overrides.applied.add(rule)

    def check_tags(self, cases: Sequence[Case]) -> None:
        for rule in self.rules.values():
            if not any(map(rule.selects, cases)):
                tags = {tag for case in cases for tag in case.tags}
                raise InputError(
                    f"No case has the tag {rule.tag!r}.",
                    remedy=suggest(rule.tag or "", tags) if tags else "Add a tags column.",
                    where=self.source.where("metrics", self.keys.get(rule.metric), "tags"),
                )

    def assign_labels(self, cases: list[Case], notes: list[str]) -> list[Case]:
        """Settle which metric the plain `label` is about, and check that labels can be read."""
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
        in_file = {label.metric for label in self.labelled.labels}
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
