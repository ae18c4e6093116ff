"""What fails a comparison, with scores that are written in the answers."""

import pytest
from support.projects import gates
from support.records import RUBRIC, edit, foreign_store
from support.rubric_judge import comparison, conclusions, items, recorded

from pytest_verdict.analysis.summaries import merge_runs
from pytest_verdict.core.run import Run

SCORING = """
from pytest_verdict import Score

def given(case):
    said = case.actual_output
    return Score.not_applicable("None.") if said == "n/a" else float(said)
"""
BEATS = "gates: {candidate: new, beats: old}"
MARGIN = "gates: {candidate: new, no_worse_than: old, margin: 0.1}"


def run(project, rows, keys="", *flags, entry="0.7"):
    project.write("scoring.py", SCORING)
    rows = [row if isinstance(row, dict) else tuple(map(str, row)) for row in rows]
    recorded(project, rows, f"metrics:\n  scoring:given: {entry}\n{keys}")
    return project.run(*flags)


def headline(result):
    return result.data["suites"][0]["gates"][0]["headline"]


def test_the_candidate_to_beat_is_a_control_whose_low_scores_fail_nothing(project):
    result = run(project, [(0.2, 0.9)] * 6, BEATS, entry="{mean: 0.8}")
    result.assert_outcomes(passed=6 + 2, xfailed=6)
    assert gates(result) == {"given.mean/new": "passed", "given.beats/new-vs-old": "passed"}


def test_beating_another_does_not_excuse_a_low_score(project):
    result = run(project, [(0.2, 0.6)] * 6, BEATS)
    result.assert_outcomes(passed=1, failed=6, xfailed=6)


def test_without_a_control_every_candidate_is_held_to_the_bar_by_itself(project):
    result = run(project, [(0.7, 1.0)] * 3, entry="{mean: 0.8}")
    assert gates(result) == {"given.mean/old": "failed", "given.mean/new": "passed"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "gate", "status", "words"),
    [
        ([(0.7, 0.9)] * 3 + [(0.9, 0.7)], BEATS, "failed", "cases would settle it"),
        ([(0.9, 0.7)] * 8, BEATS, "failed", "new is worse than old"),
        ([(0.9, 0.9)] * 10, MARGIN, "failed", "about 35 cases would settle it"),
        ([(0.9, 0.9)] * 35, MARGIN, "passed", "new is at most 0.1 behind old"),
        ([(0.9, 0.9)] * 3, MARGIN.replace("0.1", "1e-200"), "failed", "cannot tell"),
        ([(0.7, 0.9)] * 6, MARGIN, "passed", "new is better than old"),
        ([(1.0, 0.7)] * 30, MARGIN, "failed", "new is more than 0.1 behind old"),
        ([(0.7, 0.9)] * 8 + [("oops", 0.9)], BEATS, "incomplete", "1 of 9 cases"),
    ],
)
def test_a_gate_passes_only_on_what_the_cases_show(project, rows, gate, status, words):
    result = run(project, rows, gate)
    assert (list(gates(result).values()), result.ret) == ([status], int(status != "passed"))
    assert words in headline(result)


@pytest.mark.slow
def test_a_gate_may_name_the_candidates_in_either_order(project):
    result = run(project, [(0.9, 0.2)] * 6, "gates: {candidate: old, beats: new}")
    assert (result.ret, conclusions(result)) == (0, {"given": "better"})
    result = run(project, [(0.9, 0.2)] * 6, "control: []\ngates: {candidate: old, beats: new}")
    assert (set(gates(result).values()), conclusions(result)) == ({"passed"}, {"given": "worse"})


@pytest.mark.slow
def test_the_interval_is_on_the_side_of_zero_that_the_conclusion_says(project):
    result = run(project, [(0.67, 1)] * 8, BEATS)
    result.stdout.re_match_lines(
        [r".* \+0.33 \[\+0.09, \+0.5\d\] +8 / 0 / 0 +1 time in 128 +better"]
    )


@pytest.mark.slow
def test_a_gain_by_one_candidate_does_not_hide_the_drop_of_another_from_a_baseline(project):
    run(project, [(0.7, 1)] * 8, "", "--evals-label=before")
    result = run(project, [(1, 0.7)] * 8, "", "--evals-baseline=before")
    assert gates(result) == {"given.baseline": "failed"}
    assert "1.00 before, 0.70 now for new (8 pairs, p = 0.0078" in headline(result)
    assert run(project, [(1, 0.7)] * 8, "control: new", "--evals-baseline=before").ret == 0


def test_a_candidate_cannot_win_by_declining_the_hard_cases(project):
    result = run(project, [(0.7, 1)] * 7 + [(1, "n/a")] * 3, BEATS)
    assert gates(result)["max_not_applicable"] == "failed"


def test_cases_that_only_the_control_declined_are_counted_beside_the_gate(project):
    result = run(project, [(0.7, 1)] * 7 + [("n/a", 1)] * 3, BEATS)
    assert "over 7 cases, without 3 in which only one has a score" in headline(result)


def test_figures_are_given_by_task_and_length(project):
    rows = [
        {"old": "0.7", "new": "1", "task_type": "qa", "metadata": {"input_length_bucket": "S"}},
        {"old": "1", "new": "0.8", "task_type": "QA", "metadata": {"input_length_bucket": "l"}},
        {"old": "1", "new": "1", "task_type": "summary"},
    ]
    found = comparison(run(project, rows))
    assert found["by_task"]["QA" if "QA" in found["by_task"] else "qa"]["new"]["cases"] == 2
    assert found["by_task"]["summary"]["new"]["ties"] == 1
    assert {key: part["new"]["wins"] for key, part in found["by_length"].items()} == {
        "S": 1,
        "L": 0,
    }


@pytest.mark.slow
def test_merged_shards_give_the_same_comparison(project):
    rows = [(0.2, 0.9)] * 8
    parts = [
        Run.model_validate(run(project, rows, BEATS, f"--evals-shard={n}/2").data) for n in "12"
    ]
    merged = merge_runs(parts, label=None, baseline=None)
    assert merged.verdict == "passed"
    assert merged.suites[0].comparison.model_dump(mode="json") == comparison(
        run(project, rows, BEATS)
    )


def test_an_empty_cell_is_an_error_for_that_candidate(project):
    result = run(project, [{"old": "1", "new": "1"}, {"new": "1"}])
    assert [item["outcome"] for item in items(result).values()][2:] == ["error", "passed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("candidates", "keys", "message"),
    [
        ("[old]", "mode: pairwise", "s.eval.yaml:4: Pairwise mode needs two candidates"),
        ("[old, old]", "", "Two candidates are called old"),
        ("[old, nwe]", "", "there is no such column"),
        ("[old, new]", "gates: {candidate: nwe, beats: old}", "Did you mean 'new'?"),
        ("[old, new]", "gates: {candidate: new, no_worse_than: old}", "needs a `margin`"),
        ("[old, new]", "mode: pairwise\nmetrics: {rubric.accuracy: 0.9}", "Use `mode: hybrid`"),
        ("[old, new]", "weights: {acuracy: 2}", "Did you mean 'accuracy'?"),
        ("[old, new]", "control: [old, new]", "Every candidate is a control"),
        ("", "mode: hybrid", "but no candidates"),
        ("[old, new]", f"gates: [{BEATS[7:]}, {BEATS[7:]}]", "There is a gate"),
        ("[old, new]", "metrics: [toxicity]\nweights: {toxicity: 2}", "only a judge can have"),
        ("[old, new]", "metrics: {rubric.citation_quality: 0.7}", "but no case calls for it"),
        ("[old, new]", "metrics: {rubric.accuracy: 0, output_format: 1}", "no case calls for it"),
        ("[old, {column: new, columns: {input: old}}]", "", "'actual_output', 'context'"),
    ],
)
def test_what_cannot_work_is_refused(project, candidates, keys, message):
    recorded(project, [(1, 2)], keys, candidates=candidates)
    result = project.run()
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert message in result.text


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"constraints": {"output_format": {"json_schema": {"type": "objet"}}}}, "is not valid"),
        ({"constraints": {"output_format": {"type": "markdown", "json_schema": {}}}}, "markdown"),
        ({"gold": "3"}, "The column gold holds a candidate's answers, but is also read as"),
    ],
)
def test_a_row_that_cannot_work_is_refused(project, row, message):
    candidates = "[old, gold]" if "gold" in row else "[old, new]"
    recorded(project, [{"old": 1, "new": 2, **row}], candidates=candidates)
    result = project.run()
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert message in result.text


def test_a_damaged_record_is_not_left_out_of_a_comparison(project):
    shelf = foreign_store(project.path / "data").folder / "submitted"
    edit(shelf / f"{RUBRIC}.json", gold="?")
    project.write("bot.py", "def answer(question): return 'B'")
    suite = "cases: data\nfilter: {tag: mcq}\ncandidates: {old: bot:answer, new: bot:answer}"
    project.write("s.eval.yaml", suite)
    result = project.run("s.eval.yaml")
    assert (result.ret, f"{RUBRIC}.json" in result.text) == (2, True)
