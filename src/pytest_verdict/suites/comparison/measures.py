"""What a comparison measures, and which of that it holds its candidates to."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import CONSISTENCY, OVERALL, PREFERENCE, RUBRIC
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.plan import GateRule
from pytest_verdict.engine.find_metric import MetricSpec
from pytest_verdict.engine.source import SuiteSource
from pytest_verdict.metrics.metric import Metric, plain_name
from pytest_verdict.metrics.rubric.constraints import stated_constraints
from pytest_verdict.metrics.rubric.definitions import OUTPUT_FORMAT
from pytest_verdict.metrics.rubric.rating import is_called_for
from pytest_verdict.metrics.rubric.reading import Rubric
from pytest_verdict.suites.keys import ComparisonGate, SuiteSpec


@dataclass(frozen=True)
class Measures:
    source: SuiteSource
    spec: SuiteSpec
    cases: Sequence[Case]

    @property
    def named(self) -> dict[str, MetricSpec]:
        return {plain_name(str(key)): entry for key, entry in self.spec.metrics.items()}

    def uses_rubric(self, *, has_other_metrics: bool) -> bool:
        """Whether each answer is scored by the rubric, which is what a suite gets by default."""
        if self.spec.rubric or any(n.startswith(RUBRIC) and n != CONSISTENCY for n in self.named):
            return True
        return not (
            self.named
            or has_other_metrics
            or any(case.grader or case.checks for case in self.cases)
        )

    def weights(self, rubric: Rubric, judges: Collection[str], *, rest: float) -> dict[str, float]:
        """The metrics that make up the overall score. `rest` is for those that others leave out."""
        criteria, given = rubric.criteria, {}
        for key, weight in self.spec.weights.items():
            if (name := plain_name(key).removeprefix(RUBRIC)) in criteria:
                given[name] = weight
            elif key not in judges:
                raise InputError(
                    f"{key!r} is neither a metric of the rubric nor a judge.",
                    remedy=suggest(key, [*criteria, *judges]),
                    where=self.source.where("weights", key),
                )
        named = [name for name in criteria if RUBRIC + name in self.named]
        chosen = named if named and OVERALL not in self.named else list(criteria)
        return {name: given.get(name, rest if given else 1.0) for name in chosen}

    def of_rubric(self, rubric: Rubric, weights: Mapping[str, float]) -> Iterator[str]:
        yield OVERALL
        for name in weights:
            criterion = rubric.criteria[name]
            # A context may come with the answer, so the cases do not yet tell.
            if criterion.applies == "with context" or any(
                is_called_for(criterion, case) for case in self.cases
            ):
                yield RUBRIC + name

    def automatic(self, *, has_chat_judge: bool) -> Iterator[str]:
        if any(stated_constraints(case).output_format.kind != "free_text" for case in self.cases):
            yield OUTPUT_FORMAT
        if self.spec.repeats > 1 and has_chat_judge:
            yield CONSISTENCY

    def refuse_what_cannot_hold(self) -> None:
        for key, entry in self.spec.metrics.items():
            name, where = plain_name(str(key)), self.source.where("metrics", key)
            alone = not name.startswith(RUBRIC) or entry.model_fields_set
            if self.spec.mode == "pairwise" and alone:
                raise InputError(
                    "Pairwise mode scores no answer by itself, so it only takes the names of"
                    " rubric metrics.",
                    remedy="Use `mode: hybrid` for other metrics, thresholds and their gates.",
                    where=where,
                )
            if entry.agreement is not None:
                problem = "A label of pass or fail cannot be about several candidates' answers."
                raise InputError(problem, remedy="Remove `agreement`.", where=where)
            if name == CONSISTENCY and self.spec.repeats < 2:
                problem = f"{CONSISTENCY} needs several answers from each candidate."
                raise InputError(problem, remedy="Add `repeats: 3`.", where=where)

    def refuse_idle_bars(self, metrics: Mapping[str, Metric]) -> None:
        """A bar on a metric that no case calls for could never fail."""
        # A context may come with the answer, so the cases do not yet tell.
        cases = [case.model_copy(update={"context": ["Any."]}) for case in self.cases]
        for key, entry in self.spec.metrics.items():
            metric = metrics.get(plain_name(str(key)))
            if not (entry.model_fields_set and metric and metric.condition):
                continue
            if not any(map(metric.concerns, cases)):
                raise InputError(
                    f"{metric.name} has a bar, but no case calls for it.",
                    remedy="Give the cases the constraints or reference it needs, or remove it.",
                    where=self.source.where("metrics", key),
                )

    def decided_by(self, metrics: Collection[str]) -> str:
        if self.spec.mode != "absolute":
            return PREFERENCE
        return OVERALL if OVERALL in metrics else next(iter(metrics))

    def gates(self, candidates: Collection[str], metrics: Collection[str]) -> list[GateRule]:
        rules: dict[str, GateRule] = {}
        for index, gate in enumerate(self.spec.gates):
            with self.source.at("gates", index):
                rule = self._gate(gate, candidates, metrics)
                if rules.setdefault(rule.id, rule) is not rule:
                    problem = f"There is a gate {rule.id} already."
                    raise InputError(problem, remedy="Keep the stricter of the two.")
        return list(rules.values())

    def controls(self, candidates: Collection[str], gates: Sequence[GateRule]) -> list[str]:
        if self.spec.control is None:
            rivals = {gate.rival for gate in gates} - {gate.candidate for gate in gates}
            return [name for name in candidates if name in rivals]
        with self.source.at("control"):
            controls = [_candidate(name, candidates) for name in self.spec.control]
            if set(controls) == set(candidates):
                raise InputError("Every candidate is a control.", remedy="Leave one under test.")
        return controls

    def _gate(
        self, gate: ComparisonGate, candidates: Collection[str], metrics: Collection[str]
    ) -> GateRule:
        if (gate.beats is None) == (gate.no_worse_than is None):
            problem = "A gate takes either `beats` or `no_worse_than`."
            raise InputError(problem, remedy="Name the other candidate under one of them.")
        if (gate.margin is None) != (gate.no_worse_than is None):
            problem = "`no_worse_than` needs a `margin`, and `beats` takes none."
            raise InputError(problem, remedy="Write `no_worse_than: NAME` with `margin: 0.05`.")
        name = _candidate(gate.candidate, candidates)
        if (rival := _candidate(gate.beats or gate.no_worse_than or "", candidates)) == name:
            raise InputError(f"This gate compares {name} with itself.", remedy="Name another.")
        metric = gate.metric or self.decided_by(metrics)
        if metric not in metrics and (metric := plain_name(metric)) not in metrics:
            problem = f"This comparison does not measure {gate.metric!r}."
            raise InputError(problem, remedy=f"Add it to `metrics`. {suggest(metric, metrics)}")
        kind = "beats" if gate.beats else "no_worse"
        return GateRule(
            metric=metric, kind=kind, value=gate.margin or 0, candidate=name, rival=rival
        )


def _candidate(written: str, candidates: Collection[str]) -> str:
    if (name := written.strip().replace("/", "_")) not in candidates:
        raise InputError(f"There is no candidate {written!r}.", remedy=suggest(name, candidates))
    return name
