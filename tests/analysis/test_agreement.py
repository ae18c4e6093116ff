import random

import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score
from support.projects import cases, gates
from support.suites import scored_suite

from pytest_verdict.analysis.agreement import measure_agreement
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Score


def labelled(pairs, column="label"):
    return [{"score": score, column: label} for score, label in pairs]


def agreement(result):
    return result.data["suites"][0]["metrics"]["given"]["agreement"]


PAIRS = [(1, "yes"), (1, "Good")] * 3 + [(0.6, "TRUE")] * 2 + [(0.2, "fail")] * 2
PAIRS += [(0.2, "Bad"), (1, "0")]


@pytest.mark.slow
def test_figures_match_scikit_learn_and_disagreements_are_listed(project):
    scored_suite(project, labelled(PAIRS), "{threshold: 0.9, agreement: 0.7}")
    result = project.run()
    truth, judged = [True] * 8 + [False] * 4, [score >= 0.9 for score, _ in PAIRS]
    found = agreement(result)
    assert found["balanced_accuracy"]["value"] == balanced_accuracy_score(truth, judged)
    assert found["kappa"]["value"] == pytest.approx(cohen_kappa_score(truth, judged))
    assert found["false_alarms"]["value"] == 0.25
    assert [row["id"] for row in found["disagreements"]] == ["c6", "c7", "c11"]
    assert found["suggested_threshold"] == 0.6
    assert (result.ret, gates(result)) == (0, {"given.agreement": "passed"})
    result.stdout.fnmatch_lines(
        ["*balanced accuracy*0.75 [[]*", '*pass  c6 (s.jsonl:7) "q6"', '* c7 (s.jsonl:8) "q7"']
    )
    stricter = project.run("--evals-gate=given.agreement=0.8")
    assert gates(stricter) == {"given.agreement": "failed"}
    assert 'c11 (s.jsonl:12) "q11": labelled fail, scored 1.00' in stricter.text


def test_an_agreement_gate_tolerates_only_labelled_rows(project):
    scored_suite(project, [*labelled(PAIRS, "label.given"), 1, 1, 1, 0], "{agreement: 0.7}")
    result = project.run()
    assert [cases(result)[name]["outcome"] for name in ("c8", "c15")] == ["tolerated", "failed"]
    # The judge passes 3 of 4 unlabelled rows, and 1 too few of the 12 labelled ones.
    assert agreement(result)["corrected_pass_rate"]["value"] == pytest.approx(3 / 4 + 1 / 12)


@pytest.mark.parametrize(
    ("pairs", "problem"), [(PAIRS[5:], "too few labels"), ([(1, "pass")] * 12, "only one class")]
)
def test_without_enough_labels_there_is_no_figure(project, pairs, problem):
    scored_suite(project, labelled(pairs), "{agreement: 0.1}")
    result = project.run()
    assert agreement(result)["balanced_accuracy"] is None
    assert gates(result) == {"given.agreement": "incomplete"}
    assert problem in result.text


def test_a_misspelt_label_column_is_pointed_out(project):
    scored_suite(project, [{"score": 1, "label.givenn": "yes", "label.other": "no"}], "1")
    text = project.run().text
    assert "label.givenn is unused. Did you mean label.given?" in text
    assert "label.other" not in text


def test_a_label_that_cannot_be_read_names_its_row(project):
    scored_suite(project, labelled([(1, "yes"), (1, "maybe")]), "1")
    project.run().stdout.fnmatch_lines(["s.jsonl:2: The label 'maybe' of case c1 cannot be read*"])


@pytest.mark.slow
@pytest.mark.parametrize(("size", "good", "right"), [(20, 0.5, 0.8), (60, 0.85, 0.95)])
def test_intervals_cover_the_truth(size, good, right, monkeypatch):
    monkeypatch.setattr("pytest_verdict.analysis.agreement._DRAWS", 400)
    passes = good * right + (1 - good) * (1 - right)
    by_chance = good * passes + (1 - good) * (1 - passes)
    truths = {
        "balanced_accuracy": right,
        "false_alarms": 1 - right,
        "kappa": (right - by_chance) / (1 - by_chance),
        "corrected_pass_rate": good,
    }
    rows = {
        (label, passed): CaseResult(
            id="x", scores={"m": Score(passed)}, metric_labels={"m": label} if label else {}
        )
        for label in ("yes", "no", None)
        for passed in (0, 1)
    }
    generator, figures = random.Random(0), []
    for _ in range(400):
        labels = [generator.random() < good for _ in range(size * 3)]
        sample = [
            rows[("no", "yes")[label] if n < size else None, label == (generator.random() < right)]
            for n, label in enumerate(labels)
        ]
        if not (found := measure_agreement("m", sample)).problem:
            figures.append(found)
    for name, truth in truths.items():
        intervals = [getattr(found, name).interval for found in figures]
        assert sum(low <= truth <= high for low, high in intervals) >= 0.93 * len(figures), name
