"""A worse system never gets a better verdict, whatever the gates, tags, repeats and shards."""

import random
from dataclasses import dataclass

import pytest

from pytest_verdict.analysis.known import accept
from pytest_verdict.analysis.outcomes import decide_outcome
from pytest_verdict.analysis.summaries import conclude, merge_runs, summarise_suite
from pytest_verdict.core.plan import GateRule, MetricPlan, SuitePlan
from pytest_verdict.core.run import CaseResult, Repeat, Run
from pytest_verdict.core.score import Score
from pytest_verdict.judges.panel import reduce_scores

GOOD = 1.0
FAULTS = (0.0, 0.5, "abstains", "error", "lost")
RED = ("failed", "incomplete")


def score(output):
    if output == "error":
        return Score(None, error="judge_error")
    return Score(None if output == "abstains" else output)


@dataclass
class Setup:
    """`outputs`, in its methods, has a list of repeats for each row."""

    plan: SuitePlan
    rows: dict[str, dict]
    shards: int
    baseline: Run | None = None

    def result(self, name, outputs):
        repeats = [Repeat(scores={"m": score(output)}) for output in outputs]
        scores = {"m": reduce_scores([repeat.scores["m"] for repeat in repeats], "mean")}
        more = {"repeats": repeats} if repeats[1:] else {}
        result = CaseResult(id=name, input=name, scores=scores, **more, **self.rows[name])
        result.outcome = decide_outcome(result, self.plan)
        return result

    def run(self, outputs):
        results = [self.result(*row) for row in outputs.items() if "lost" not in row[1]]
        if self.shards == 1:
            suite = summarise_suite(self.plan, results, self.baseline)
            return conclude(Run(suites=[suite]), self.baseline)
        parts = []
        for index in range(self.shards):
            own = list(outputs)[index :: self.shards]
            plan = self.plan.model_copy(update={"selection": "shard", "selected_items": own})
            suite = summarise_suite(plan, [result for result in results if result.name in own])
            parts.append(conclude(Run(suites=[suite], shard=(index + 1, self.shards))))
        return merge_runs(parts, label=None, baseline=self.baseline)


def draw(rng):
    """A suite, and what a middling system answers in it."""
    names = [f"c{n}" for n in range(rng.choice([4, 12, 30]))]
    rows = {
        name: {
            "tags": ["rare" if n % 4 == 0 else "usual"],
            "critical": rng.random() < 0.02,
            "unanswerable": n > 1 and rng.random() < 0.1,
        }
        for n, name in enumerate(names)
    }
    rules = [
        GateRule(metric="m", kind=kind, tag=tag, value=rng.choice([0, 0.6, 0.9, 1]))
        for kind in ("mean", "pass_rate")
        for tag in (None, "rare", "usual")
        if rng.random() < 0.3
    ]
    plan = SuitePlan(name="s", metrics={"m": MetricPlan(threshold=0.7)}, all_items=names)
    plan.rules, plan.max_not_applicable = rules, rng.choice([None, None, 0, 0.5])
    repeats = rng.choice([1, 1, 3])

    def system(faults):
        answers = [GOOD, 0.8, 0.5, 0.0, "abstains"], [1, *[faults] * 4]
        return {name: rng.choices(*answers, k=repeats) for name in names}

    setup = Setup(plan, rows, shards=rng.choice([1, 1, 3]))
    earlier = system(rng.choice([0, 0.1]))
    outputs = earlier if rng.random() < 0.3 else system(rng.choice([0, 0.03, 0.2]))
    if rng.random() < 0.3:
        plan.known = accept(setup.run(earlier).suites[0], {}).entries
    if rng.random() < 0.5:
        # The baseline may lack rows that were added since.
        kept = names[: -len(names) // 4] if rng.random() < 0.3 else names
        then = Setup(plan.model_copy(update={"all_items": kept}), rows, 1)
        setup.baseline = then.run({name: earlier[name] for name in kept})
    return setup, outputs


def worsened(rng, setup, outputs):
    """Some good outputs replaced, often all in one way and under one tag."""
    faults = rng.choice([FAULTS, ["abstains"], ["abstains"], [rng.choice(FAULTS)]])
    share, tag = rng.choice([0.1, 0.5, 0.9]), rng.choice([None, "rare"])

    def spoil(output, row):
        fault = rng.choice(faults)
        is_right = fault == "abstains" and row["unanswerable"]
        is_hit = output == GOOD and tag in (None, *row["tags"]) and rng.random() < share
        return fault if is_hit and not is_right else output

    return {name: [spoil(o, setup.rows[name]) for o in each] for name, each in outputs.items()}


def judged_share(setup, outputs, gate):
    tag = gate.id.partition("@")[2]
    own = [
        output
        for name, row in setup.rows.items()
        if not row["unanswerable"] and tag in ("", *row["tags"])
        for output in outputs[name]
    ]
    return sum(isinstance(output, float) for output in own) / len(own)


@pytest.mark.slow
def test_a_worse_system_never_gets_a_better_verdict():
    verdicts = set()
    for seed in range(600):
        rng = random.Random(seed)
        setup, outputs = draw(rng)
        worse = worsened(rng, setup, outputs)
        before, after = setup.run(outputs), setup.run(worse)
        verdicts.add((before.verdict, after.verdict))
        assert not (before.verdict in RED and after.verdict not in RED), seed
        red = {gate.id for gate in before.suites[0].gates if gate.status in RED}
        limit = setup.plan.max_not_applicable
        for gate in after.suites[0].gates:
            # Errors are the other gates' to report, and the verdict's.
            if gate.status == "passed" and gate.id != "max_not_applicable":
                assert gate.id not in red, seed
                least = 1 - (0.2 if limit is None else limit)
                assert judged_share(setup, worse, gate) >= least - 1e-9, seed
    assert verdicts >= {("passed", "passed"), ("passed", "failed"), ("failed", "incomplete")}


PLAIN = """
import json, pathlib, pytest
from pytest_verdict import Case, Score

def given(case):
    if case.input == "error":
        raise RuntimeError("down")
    return Score.not_applicable("None.") if case.input == "abstains" else float(case.input)

@pytest.mark.parametrize("n", range(6))
def test_it(judge, n):
    output = json.loads(pathlib.Path("outputs.json").read_text())[n]
    if output == "lost":
        pytest.skip("down")
    judge.check(Case(input=str(output), actual_output="a"), {given: 0.7})
"""


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS[1:])
@pytest.mark.parametrize("shards", [1, 2])
def test_nor_do_worse_plain_tests(project, fault, shards):
    from pytest_verdict.cli.main import main

    def is_red(outputs):
        project.write("outputs.json", str(outputs).replace("'", '"'))
        if shards == 1:
            return project.run().ret != 0
        for index in (1, 2):
            project.run(f"--evals-shard={index}/2", f"--evals-json={index}.json")
        return main(["merge", "1.json", "2.json"]) != 0

    project.write("test_x.py", PLAIN)
    spoilt = random.Random(str(fault)).randint(2, 6)
    assert not is_red([GOOD] * 6)
    assert is_red([fault] * spoilt + [GOOD] * (6 - spoilt))
