"""Records that evals-mcp-server admits, and one of ours that it cannot read."""

import json

import pytest
from support.records import fields, refused, submitted

from pytest_verdict import RecordStore, grade
from pytest_verdict.records.verify import run_trials


@pytest.mark.parametrize(
    ("target", "gold"),
    [
        (9.8, "9.8 m/s^2"),
        ("9.8 m/s^2", 9.8),
        ("5 kg", "5kg"),
        ("sum([1, 2, 3])", 6),
        ("sum([[1, 2], [3, 4]])", 10),
        ("mean([1, 2]) + max([1, 5]) + median([1, 9, 2])", 8.5),
        ("det([[1, 2], [3, 4]])", -2),
        ("det([[2, 0, 1], [1, 3, 2], [1, 1, 4]])", 18),
        ("std([2, 4, 6])", 2),
        ("variance(2, 4, 6)", 4),
        ("tau", 6.283185307179586),
    ],
)
def test_its_targets_and_golds_run(tmp_path, target, gold):
    grader, cases = {"kind": "numeric", "target": target}, {"negative": ["7 m"]}
    done = submitted(RecordStore(tmp_path), gold=gold, grader=grader, discrimination=cases)
    assert done.grader_run.gold == "PASS"


@pytest.mark.parametrize("target", ["det([[1, 2, 3], [4, 5, 6]])", "[1, 2] + 1", "2 x", "5 m + 1"])
def test_what_is_not_one_number_is_still_refused(target):
    with refused("grader_unexecutable"):
        grade({"kind": "numeric", "target": target}, "1")


def test_its_negative_at_the_tolerance_holds_but_ours_is_refused(tmp_path):
    grader = {"kind": "numeric", "target": 1, "abs_tol": 0.1}
    store = RecordStore(tmp_path)
    draft = store.create(**fields(gold=1, grader=grader, discrimination={"negative": [1.1, 1.05]}))
    assert draft.server_checks.negatives_rejected == [False, False]
    theirs = {key: value for key, value in draft.normalized_record.items() if key != "format"}
    assert [trial.holds for trial in run_trials(theirs)] == [True, True, False]


def test_a_symbolic_record_comes_with_a_warning(tmp_path, capsys):
    from pytest_verdict.cli.main import main

    store = RecordStore(tmp_path)
    assert submitted(store).warnings == []
    formula = {"task_type": "symbolic", "gold": "2x", "discrimination": {"negative": ["x"]}}
    formula["grader"] = {"kind": "symbolic", "target": "2x"}
    assert "cannot list" in submitted(store, **formula).warnings[0]
    main(["record", "create", json.dumps(fields(**formula)), "--folder", str(tmp_path)])
    assert "Warning: evals-mcp-server 0.1.2 cannot list" in capsys.readouterr().out


def test_a_frozen_negative_with_a_unit_still_holds(tmp_path):
    store = RecordStore(tmp_path)
    draft = store.create(**fields(discrimination={"negative": ["42 kg"]}))
    assert draft.server_checks.negatives_rejected == [False]
    frozen = draft.normalized_record | {"status": "submitted"}
    assert all(trial.holds for trial in run_trials(frozen))
