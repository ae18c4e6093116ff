"""Labels from the file beside a suite, in later runs. The chat judge is the scripted one."""

import json

import pytest
from support.labelling import (
    ANSWERS,
    JUDGE,
    give_labels,
    live_suite,
    recorded_suite,
    row,
    sample_of,
    saved,
)
from support.projects import cases, gates
from support.wire import Respond, faithful_unless, material

from pytest_verdict.cli.main import main
from pytest_verdict.core.errors import InputError

pytestmark = pytest.mark.slow
GATED = "{faithfulness: {agreement: 0.8}}"
MENDED = {id: f"Your parcel {id} is on its way." for id in ANSWERS}


@pytest.fixture(autouse=True)
def _scripted_judge(wire):
    wire.reply = faithful_unless("maybe")


def agreement(result, metric="faithfulness"):
    return result.data["suites"][0]["metrics"][metric]["agreement"]


def disagreements(result):
    return [(each["id"], bool(each["earlier"])) for each in agreement(result)["disagreements"]]


def labelled_bot(project, suite=live_suite):
    suite(project)
    project.run(JUDGE)
    give_labels(project, notes={"r7": "Hedging is fine."})


def test_on_recorded_answers_they_act_as_a_label_column_and_cost_nothing(project, wire):
    labelled_bot(project, recorded_suite)
    recorded_suite(project, GATED)
    wire.reset()
    result = project.run(JUDGE, "--evals-cache=off")
    assert agreement(result)["balanced_accuracy"]["value"] == pytest.approx((7 / 8 + 3 / 4) / 2)
    assert disagreements(result) == [("r7", False), ("r11", False)]
    assert (result.ret, gates(result)) == (0, {"faithfulness.agreement": "passed"})
    assert len(wire.requests) == 12


def test_a_label_does_not_excuse_a_live_bots_bad_answer(project):
    labelled_bot(project)
    live_suite(project, GATED)
    result = project.run(JUDGE)
    assert gates(result) == {"faithfulness.agreement": "passed"}
    assert (result.ret, cases(result)["r8"]["outcome"]) == (1, "failed")


def test_they_test_the_judge_after_the_bot_has_changed_and_stay_out_of_its_figures(project, wire):
    labelled_bot(project)
    live_suite(project, GATED, {id: text for id, text in MENDED.items() if id != "r11"})
    result = project.run(JUDGE, "--evals-html=run.html", "--evals-markdown=run.md")
    figures = result.data["suites"][0]["metrics"]["faithfulness"]
    assert (result.ret, figures["mean"], figures["scored"]) == (0, 1.0, 11)
    assert sorted(disagreements(result)) == [("r11", True), ("r7", True)]
    assert agreement(result)["corrected_pass_rate"] is None
    assert not any(case["metric_labels"] for case in cases(result).values())
    assert "maybe" not in json.dumps(result.data)
    for text in (result.text, *((project.path / f).read_text() for f in ("run.html", "run.md"))):
        assert "12 labels, 12 of earlier answers" in text
    assert 'r7 (an earlier answer, bot.labels.jsonl:10) "Where is r7?"' in result.text

    wire.reply = faithful_unless()
    lenient = project.run("--evals-judge=anthropic:claude-sonnet-4-6")
    assert gates(lenient) == {"faithfulness.agreement": "failed"}
    assert agreement(lenient)["balanced_accuracy"]["value"] == 0.5


def test_a_label_never_attaches_to_an_answer_with_other_passages(project):
    labelled_bot(project, recorded_suite)
    rows = [row(id, actual_output=text) for id, text in ANSWERS.items()]
    rows[7]["context"] = ["Nothing ships."]
    project.rows("rows.jsonl", rows)
    assert disagreements(project.run(JUDGE)) == [("r7", True), ("r11", False)]


def test_a_conversation_is_judged_again_just_as_it_was(project, wire):
    def suite(said):
        bot = f"""
            import uuid
            def answer(messages):
                call = {{"id": uuid.uuid4().hex, "name": "track", "result": "It ships today."}}
                return {{"answer": {said!r}, "contexts": ["It ships."], "tools_called": [call]}}
        """
        project.write("bot.py", bot)

    project.rows("rows.jsonl", [{"id": "talk", "turns": ["Hello.", "Where is it?"]}])
    project.write("bot.eval.yaml", "cases: rows.jsonl\ntarget: bot:answer\nmetrics: faithfulness")
    suite("It maybe ships.")
    project.run(JUDGE)
    give_labels(project, {"talk": True})
    assert disagreements(project.run(JUDGE)) == [("talk", False)]
    suite("It ships this very day.")
    result = project.run(JUDGE)
    assert disagreements(result) == [("talk", True)]
    assert (result.data["usage"]["calls"], result.data["usage"]["cached"]) == (1, 1)


def test_workers_and_shards_judge_each_label_once(project, wire, capsys):
    labelled_bot(project)
    live_suite(project, GATED, dict(list(MENDED.items())[:6]))
    wire.reset()
    whole = project.run(JUDGE, "--evals-cache=off", "-n2", subprocess=True)
    assert (agreement(whole)["labelled"], len(wire.requests)) == (12, 18)
    for shard in (1, 2):
        part = project.run(JUDGE, f"--evals-shard={shard}/2")
        project.write(f"{shard}.json", json.dumps(part.data))
    assert main(["merge", "1.json", "2.json", "--json", "all.json"]) == 0
    merged = json.loads((project.path / "all.json").read_text())
    assert merged["suites"][0]["metrics"]["faithfulness"]["agreement"] == agreement(whole)

    give_labels(project, dict.fromkeys(MENDED, True))
    project.write("2.json", json.dumps(project.run(JUDGE, "--evals-shard=2/2").data))
    assert main(["merge", "1.json", "2.json"]) == 2
    assert "differ in their labels" in capsys.readouterr().err


def test_the_dry_run_counts_them_and_the_cap_stops_them(project, wire):
    labelled_bot(project, recorded_suite)
    recorded_suite(project, GATED, MENDED)
    wire.reset()
    assert project.run(JUDGE, "--evals-dry-run", "--evals-cache=off").data["usage"]["calls"] == 24
    assert wire.requests == []
    (project.path / "bot.labels.jsonl").rename("aside")
    other = "--evals-judge=anthropic:claude-sonnet-4-6"
    recorded_suite(project, answers=MENDED)
    project.run(other)
    (project.path / "aside").rename("bot.labels.jsonl")
    recorded_suite(project, GATED, MENDED)
    wire.reset()
    capped = project.run(other, "--evals-budget=0.0000001")
    assert (gates(capped), wire.requests) == ({"faithfulness.agreement": "incomplete"}, [])
    assert "12 of 12 labelled answers could not be scored" in capped.text


def test_one_earlier_answer_that_cannot_be_scored_leaves_the_gate_incomplete(project, wire):
    labelled_bot(project)
    live_suite(project, GATED, MENDED)
    judge = faithful_unless("maybe")
    wire.reply = lambda p, s: Respond(400, {}) if "Parcel 11" in p else judge(p, s)
    result = project.run(JUDGE, "--evals-cache=off")
    assert (result.ret, gates(result)) == (1, {"faithfulness.agreement": "incomplete"})


def test_verbose_lists_every_disagreement_in_the_summary_and_the_gate(project):
    recorded_suite(project, "faithfulness")
    project.run(JUDGE)
    give_labels(project, {id: "maybe" in text for id, text in ANSWERS.items()}, {"r9": "It is so."})
    recorded_suite(project, GATED)
    assert "and 7 more" in project.run(JUDGE).text
    failure, _, summary = project.run(JUDGE, "-v").text.partition("= evals =")
    for id in ANSWERS:
        assert f'"Where is {id}?": labelled' in failure
        assert f"{id} (rows.jsonl:" in summary
    assert "scored 0.00 (It is so.)" in failure


def shown_examples(wire):
    seen = []
    judge = faithful_unless("maybe")
    wire.reply = lambda p, s: (seen.append(material(p).get("examples")), judge(p, s))[1]
    return seen


def test_a_row_given_as_an_example_is_shown_to_the_judge_and_left_out(project, wire):
    labelled_bot(project)
    before = project.run(JUDGE).data["suites"][0]["plan"]["metrics"]["faithfulness"]["version"]
    seen = shown_examples(wire)
    pasted = f"{{output: {ANSWERS['r11']}, score: 0}}"
    live_suite(project, f"{{faithfulness: {{examples: [r7, {pasted}]}}, hallucination: 0}}")
    result = project.run(JUDGE)
    assert [json.loads(line) for line in next(filter(None, seen)).split("\n")] == [
        {
            "input": "Where is r7?",
            "context": ["Parcels ship today."],
            "output": ANSWERS["r7"],
            "score": 1,
            "why": "Hedging is fine.",
        },
        {"output": ANSWERS["r11"], "score": 0},
    ]
    assert len(list(filter(None, seen))) == 12
    assert disagreements(result) == []
    assert "against 10 labels, 2 examples left out" in result.text
    assert result.data["suites"][0]["plan"]["metrics"]["faithfulness"]["version"] != before


def test_criteria_take_rows_with_a_label_column_beside_remarks(project, wire):
    seen = shown_examples(wire)
    rows = [row(id, actual_output=text, label="pass") for id, text in ANSWERS.items()]
    project.rows("rows.jsonl", rows)
    metric = "{tone: {criteria: It is kind., examples: [r3, Brief is fine.]}}"
    project.write("bot.eval.yaml", f"cases: rows.jsonl\nmetrics: {metric}")
    found = agreement(project.run(JUDGE), "tone")
    assert (found["labelled"], found["examples"]) == (11, 1)
    # The steps are written without it.
    assert [example and json.loads(example)["output"] for example in seen] == [
        None,
        *[ANSWERS["r3"]] * 12,
    ]
    assert sample_of(project).describe()["description"] == "It is kind."
    give_labels(project)
    project.write("bot.eval.yaml", f"cases: rows.jsonl\nmetrics: {metric.replace('r3', 'r3x')}")
    assert "Did you mean 'r3'?" in project.run(JUDGE).text


@pytest.mark.parametrize(
    ("metrics", "judge", "problem"),
    [
        ("{faithfulness: {examples: [r77]}}", JUDGE, "No labelled row has the id 'r77'"),
        ("{faithfulness: {examples: r1}}", JUDGE, "The row r1 has no label for faithfulness"),
        ("{mrr: {examples: [r1]}}", JUDGE, "Unknown key 'examples'"),
        ("{faithfulness: {examples: {why: Be fair.}}}", "-q", "cannot be shown the examples"),
    ],
)
def test_examples_that_cannot_be_used_are_refused(project, metrics, judge, problem):
    recorded_suite(project, metrics)
    result = project.run(judge)
    assert (result.ret, problem in result.text, "bot.eval.yaml:2" in result.text) == (2, True, True)


def test_the_file_is_no_golden_set_to_a_glob_or_to_pytest(project):
    labelled_bot(project, recorded_suite)
    project.write("bot.eval.yaml", "cases: '*.jsonl'\nmetrics: faithfulness")
    result = project.run(JUDGE, "bot.eval.yaml", "bot.labels.jsonl")
    assert [suite["size"] for suite in result.data["suites"]] == [12]


def test_a_golden_set_of_that_name_still_runs_and_is_not_written_over(project, capsys):
    golden = project.rows("bot.labels.jsonl", [row("r0", actual_output="It ships.")])
    before = golden.read_bytes()
    project.write("bot.eval.yaml", "cases: '*.jsonl'\nmetrics: faithfulness")
    result = project.run(JUDGE)
    assert (result.ret, "no labels were read" in result.text) == (0, False)
    recorded_suite(project)
    assert "no labels were read. bot.labels.jsonl:1" in project.run(JUDGE).text
    assert main(["label"]) == 2
    assert "bot.labels.jsonl:1: This file holds something other" in capsys.readouterr().err
    assert golden.read_bytes() == before


def test_a_damaged_file_is_an_error_with_its_line_and_is_left_alone(project, capsys):
    labelled_bot(project, recorded_suite)
    path, sample = project.path / "bot.labels.jsonl", sample_of(project)
    first, second, *_ = path.read_text().splitlines()
    for line, problem in [
        (second[:50], "This is not JSON"),
        ("<<<<<<< HEAD", "merge conflict"),
        ("[]", "not a JSON object"),
        (second.replace('"pass"', '"maybe"'), "`label` is not valid"),
        (second.replace('"metric"', '"metrc"'), "Did you mean 'metric'?"),
        (second.replace('"input"', '"inpt"'), "Did you mean 'input'?"),
        (second.replace('"case": {', '"case": {"transcript": 3, '), "int"),
        (second.replace('_labels": 1', '_labels": 2'), "Upgrade"),
        (first.replace('"pass"', '"fail"'), "another label or note at bot.labels.jsonl:1"),
    ]:
        path.write_text(damaged := f"{first}\n{line}\n")
        assert main(["label"]) == 2
        said = capsys.readouterr().err
        assert said.startswith("verdict: bot.labels.jsonl:2: ")
        assert problem in said
        with pytest.raises(InputError, match="jsonl:2"):
            sample.save(sample.describe()["cases"][0]["answer"], passed=True)
        assert path.read_text() == damaged
    result = project.run(JUDGE)
    assert (result.ret, "bot.labels.jsonl:2: " in result.text) == (2, True)


def test_a_file_from_windows_or_a_merge_reads_the_same(project):
    recorded_suite(project, answers={**ANSWERS, "r0": "今日、発送\u2028します。"})
    project.run(JUDGE)
    give_labels(project)
    path = project.path / "bot.labels.jsonl"
    text = path.read_text(encoding="utf-8")
    assert "今日、発送" in text
    assert list(saved(project)) == sorted(ANSWERS)
    path.write_bytes(f"\ufeff{text}\n{text}".replace("\n", "\r\n").encode())
    found = agreement(project.run(JUDGE))
    assert (found["labelled"], found["earlier"]) == (12, 0)


def test_with_repeats_a_label_goes_by_the_score_of_its_own_answer(project):
    project.rows("rows.jsonl", [row("r0")])
    bot = "said = iter(['It ships.', 'It maybe ships.'] * 9)\ndef answer(q): return next(said)\n"
    project.write("bot.py", bot)
    suite = "cases: rows.jsonl\ntarget: bot:answer\nrepeats: 2\nmetrics: {faithfulness: 0.5}"
    project.write("bot.eval.yaml", suite)
    project.run(JUDGE)
    give_labels(project)
    [found] = agreement(project.run(JUDGE))["disagreements"]
    assert (found["value"], found["earlier"]) == (0, None)
