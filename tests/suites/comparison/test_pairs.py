"""Pairs and hybrid mode, under a scripted judge."""

import json

import pytest
from support.projects import gates
from support.rubric_judge import always_first, by_level, comparison, conclusions, items, recorded
from support.wire import material, serve
from support.wire_apis import Respond

from pytest_verdict.analysis.summaries import summarise_suite
from pytest_verdict.core.run import Run
from pytest_verdict.reports.comparison_tables import comparison_tables

BOTS = """
import os, pathlib, uuid

def answer(name, level, question):
    pathlib.Path(f"call-{name}-{question}-{uuid.uuid4().hex}").touch()
    return f"Text {uuid.uuid4().hex} at level {level}."

def weak(question): return answer("weak", 2, question)
def fair(question): return answer("fair", 4, question)
def strong(question): return answer("strong", 5, question)
def broken(question): raise RuntimeError("no answer today")
"""


@pytest.fixture(autouse=True)
def _judge(wire):
    wire.reply = by_level


def live(project, size, keys):
    project.write("bots.py", BOTS)
    project.rows("rows.jsonl", [{"id": f"c{n}", "input": f"q{n}"} for n in range(size)])
    project.write("s.eval.yaml", f"cases: rows.jsonl\njudge: openai:gpt-4o\n{keys}\n")


@pytest.mark.slow
def test_hybrid_mode_shows_the_better_candidate(project, wire):
    keys = "mode: hybrid\nmetrics: [rubric.accuracy]\ngates: {candidate: new, beats: old}"
    recorded(project, [(2, 5)] * 8, keys)
    result = project.run()
    result.assert_outcomes(passed=8 + 8 + 1, xfailed=8)
    assert gates(result) == {"preference.beats/new-vs-old": "passed"}
    assert set(conclusions(result).values()) == {"better"}
    assert comparison(result)["candidates"]["new"]["win_rate"] == 1
    assert comparison(result)["position_bias"]["openai:gpt-4o"]["bias"] == 0
    result.stdout.re_match_lines([r" +rubric.accuracy +2.00 of 5 \[.* n=8 +5.00 of 5 \[.* n=8"])
    assert len(wire.requests) == 8 * (2 + 2)


def test_a_judge_that_prefers_the_first_answer_gives_only_ties(project, wire):
    wire.reply = always_first
    recorded(project, [(2, 5)] * 4, "mode: pairwise")
    result = project.run()
    result.assert_outcomes(passed=4)
    assert comparison(result)["candidates"]["new"]["tie_rate"] == 1
    assert "100% towards the first (4 of 4 verdicts changed" in result.text
    assert len(wire.requests) == 4 * 3 * 2


@pytest.mark.parametrize(
    ("row", "metric", "status"),
    [
        ((5, 1), "preference", "failed"),
        ((5, 1), "rubric.accuracy", "failed"),
        (("Same.", "Same."), "preference", "passed"),
    ],
)
def test_its_ties_do_not_show_that_a_candidate_is_no_worse(project, wire, row, metric, status):
    wire.reply = always_first
    gate = f"gates: {{candidate: new, no_worse_than: old, margin: 0.5, metric: {metric}}}"
    recorded(project, [row] * 5, f"mode: pairwise\nmetrics: [rubric.accuracy]\n{gate}")
    result = project.run()
    assert list(gates(result).values()) == [status]
    assert ("order of the answers in 5 of 5 cases" in result.text) == (status == "failed")


def test_an_empty_answer_fails_even_where_there_is_no_bar(project):
    recorded(project, [(1, " ")])
    outcomes = {name: item["outcome"] for name, item in items(project.run()).items()}
    assert outcomes == {"c0/old": "tolerated", "c0/new": "failed"}


@pytest.mark.slow
def test_a_pair_is_not_judged_without_a_task_or_without_text(project, wire):
    project.write("search.py", "def find(question): return {'contexts': ['A passage.']}")
    recorded(project, [(2, 5)], "mode: pairwise", candidates="[old, search:find]")
    assert "search:find returned no answer" in project.run().text
    recorded(project, [{"input": " ", "old": 2, "new": 5}], "mode: pairwise")
    assert project.run().ret != 0
    recorded(project, [("", " ")], "mode: pairwise")
    assert items(project.run())["c0/new-vs-old"]["outcome"] == "error"
    assert not wire.requests


def test_pairwise_mode_refuses_a_metric_from_the_command_line(project):
    recorded(project, [(2, 5)], "mode: pairwise")
    assert "Use the hybrid mode" in project.run("--evals-metric=rubric.accuracy=1").text


@pytest.mark.slow
def test_the_terminal_shortens_the_single_metrics_unless_verbose(project):
    recorded(project, [(2, 5)] * 2, "mode: pairwise")
    single = r" +rubric.accuracy +new vs old .*"
    brief = project.run().stdout
    brief.re_match_lines([r" +8 more \(see -v\) +new vs old +cannot tell on all"])
    brief.no_re_match_line(single)
    project.run("-v").stdout.re_match_lines([single])


@pytest.mark.slow
def test_pairs_are_blind_and_their_order_is_seeded(project, wire):
    def first_answers(seed):
        keys = f"mode: pairwise\nmetrics: [rubric.accuracy]\nboth_orders: false\nseed: {seed}"
        recorded(project, [(2, 5)] * 12, keys, candidates="{zebra: old, quokka: new}")
        wire.reset()
        project.run("--evals-cache=off")
        sent = json.dumps([request.body for request in wire.requests])
        assert "zebra" not in sent
        assert "quokka" not in sent
        return {material(request.prompt)["answer A"] for request in wire.requests}

    firsts = first_answers(1)
    assert {answer[-2] for answer in firsts} == {"2", "5"}
    assert firsts == first_answers(1) != first_answers(2)


@pytest.mark.slow
def test_an_answer_with_a_critical_issue_cannot_win(project):
    rows = [(2, "fabricated level 5"), ("fabricated level 1", "fabricated level 5")]
    recorded(project, rows, "mode: pairwise")
    result = project.run()
    assert [item["pair"]["winner"] for item in items(result).values()] == ["old", None]
    assert comparison(result)["candidates"]["new"]["critical_issues"] == 2


@pytest.mark.slow
def test_nor_can_one_whose_issue_was_found_when_it_was_scored_alone(project, wire):
    def reply(prompt, schema):
        return by_level(
            prompt.replace("fabricated", "") if "answer A" in prompt else prompt, schema
        )

    wire.reply = reply
    recorded(project, [(2, "fabricated level 5")], "mode: hybrid")
    pair = items(project.run("--evals-cache=off"))["c0/new-vs-old"]["pair"]
    assert (pair["votes"][0]["winner"], pair["winner"], len(wire.requests)) == ("new", None, 12)


@pytest.mark.slow
def test_pairwise_mode_also_rates_consistency_and_checks_the_format(project):
    live(project, 0, "mode: pairwise\nrepeats: 2\ncandidates: [a: bots:weak, b: bots:strong]")
    rows = [{"input": "q", "constraints": {"output_format": "json"}}, {"input": "r"}]
    project.rows("rows.jsonl", rows)
    metrics = comparison(project.run())["candidates"]["b"]["metrics"]
    assert (metrics["output_format"]["scored"], metrics["output_format"]["mean"]) == (1, 0)
    assert (metrics["rubric.consistency"]["scored"], metrics["rubric.consistency"]["mean"]) == (
        2,
        0.25,
    )


def test_a_failed_inference_is_never_a_win_for_the_other(project, wire):
    keys = "mode: hybrid\ncandidates: [bots:broken, bots:strong]\n"
    live(project, 2, keys + "gates: {candidate: bots:strong, beats: bots:broken}")
    result = project.run()
    assert result.data["verdict"] == "incomplete"
    assert set(gates(result).values()) == {"incomplete"}
    standings = comparison(result)["candidates"]
    assert (standings["bots:strong"]["wins"], standings["bots:broken"]["failed_inferences"]) == (
        0,
        2,
    )
    assert not any("answer A" in request.prompt for request in wire.requests)
    assert "no answer today" in result.text


def test_a_judge_that_gives_out_leaves_the_gate_incomplete(project, wire):
    def reply(prompt, schema):
        return Respond(400, "No.") if "q0" in prompt else by_level(prompt, schema)

    wire.reply = reply
    gate = "gates: {candidate: new, beats: old, metric: rubric.accuracy}"
    recorded(project, [(2, 5)] * 9, f"mode: pairwise\nmetrics: [rubric.accuracy]\n{gate}")
    assert set(gates(project.run()).values()) == {"incomplete"}


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_a_candidate_answers_each_case_once(project, workers):
    names = "candidates: {a: bots:weak, b: bots:fair, c: bots:strong}"
    live(project, 7, f"mode: hybrid\nrubric: v1\nmetrics: [rubric.accuracy]\ncontrol: a\n{names}")
    result = project.run("--evals-cache=off", f"-n{workers}", "--evals-concurrency=2")
    assert result.ret == 0
    assert len(items(result)) == 7 * (3 + 3)
    assert len(list(project.path.glob("call-*"))) == 7 * 3
    assert comparison(result)["split_cases"] == []


@pytest.mark.slow
def test_a_case_whose_items_ran_apart_is_warned_of(project):
    live(project, 1, "mode: hybrid\ncandidates: {a: bots:fair, b: bots:strong}")
    parts = [Run.model_validate(project.run("-k", part).data) for part in ("vs", "not vs")]
    results = [case for part in parts for case in part.suites[0].cases]
    suite = summarise_suite(parts[0].suites[0].plan, results)
    assert suite.comparison.split_cases == ["c0"]
    assert "a candidate answered 1 case twice" in str(comparison_tables(suite))


@pytest.mark.slow
def test_a_third_candidate_pays_only_for_its_own_calls(project, wire):
    rows = [{"old": 2, "new": 4, "third": 5} for _ in range(3)]
    recorded(project, rows, "mode: hybrid\nboth_orders: false")
    project.run()
    wire.reset()
    recorded(project, rows, "mode: hybrid\nboth_orders: false", candidates="[third, new, old]")
    project.run()
    assert len(wire.requests) == 3 * (3 + 2 * 3)
    assert all("level 5" in request.prompt for request in wire.requests)


@pytest.mark.slow
def test_labels_give_the_judges_agreement(project):
    sides = [(5, 2, "a"), (2, 5, "B"), (2, 5, "output_a"), (3, 3, "b"), (2, 5, "")]
    rows = [
        {"output_a": f"One, level {a}", "output_b": f"Two, level {b}", "label": label}
        for a, b, label in sides
    ]
    recorded(project, rows, "mode: pairwise", candidates="[output_b, output_a]")
    agreement = comparison(project.run())["label_agreement"]
    assert (agreement["labelled"], agreement["rate"]["value"], agreement["ties"]) == (4, 0.5, 1)
    assert agreement["rate_when_decided"]["value"] == pytest.approx(2 / 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "winner"),
    [
        ("judge_reduce: mean", "new"),
        ("judge_reduce: majority_vote", "new"),
        ("judge_reduce: worst_case", None),
        ("weights: {contrary: 3}", "old"),
    ],
)
def test_judges_vote_and_their_agreement_is_shown(project, wire, keys, winner):
    def reply(prompt, schema):
        return by_level(prompt, schema, level=lambda answer: 7 - int(answer[-2]))

    with serve(reply) as other:
        contrary = f"{{model: 'openai:gpt-4o', endpoint: '{other.url}/v1'}}"
        judges = f"judges: {{one: openai:gpt-4o, two: openai:gpt-4o-mini, contrary: {contrary}}}"
        recorded(project, [(2, 5)], f"mode: pairwise\njudge_repeats: 2\n{judges}\n{keys}")
        result = project.run()
    assert items(result)["c0/new-vs-old"]["pair"]["winner"] == winner
    found = comparison(result)["judge_agreement"]
    rates = {tuple(a["judges"]): a["rate"]["value"] for a in found if a["metric"] == "preference"}
    assert rates == {("one", "two"): 1, ("one", "contrary"): 0, ("two", "contrary"): 0}
    assert len(wire.requests) == 2 * 2 * 6


@pytest.mark.slow
def test_a_dry_run_counts_the_calls_of_a_real_one(project, wire):
    live(project, 3, "mode: hybrid\ncandidates: [bots:weak, bots:strong]")
    assert project.run("--evals-dry-run").data["usage"]["calls"] == 3 * (6 + 6)
    assert not wire.requests
    assert project.run().data["usage"]["calls"] == 3 * (6 + 6)


@pytest.mark.slow
def test_reports_do_not_count_answers_and_pairs_as_cases(project):
    recorded(project, [(2, 5), (2, 5), {"id": "a/b", "new": 5}], "mode: hybrid")
    result = project.run("--evals-markdown=r.md", "--evals-html=r.html")
    markdown, page = ((project.path / name).read_text("utf-8") for name in ("r.md", "r.html"))
    for text in (result.text, markdown, page):
        assert "3 cases, 9 items" in text
        assert "9 cases" not in text.replace("9 cases would", "")
    assert "2 of 9 items could not be scored" in markdown
    assert "4 items that fell short" in markdown


@pytest.mark.slow
@pytest.mark.parametrize(("judge", "status"), [(always_first, "failed"), (by_level, "passed")])
def test_verdicts_by_position_in_one_order_do_not_show_no_worse(project, wire, judge, status):
    wire.reply = judge
    keys = "mode: pairwise\nboth_orders: false\nmetrics: [rubric.accuracy]\n"
    gate = "gates: {candidate: new, no_worse_than: old, margin: 0.8}"
    recorded(project, [(5, 4), (4, 5)] * 10, keys + gate)
    result = project.run()
    assert list(gates(result).values()) == [status]
    shown = "100% towards the first (in one order, 20 of 20 verdicts went to the first, 0 to"
    assert (shown in result.text) == (status == "failed")


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["pairwise", "hybrid"])
@pytest.mark.parametrize(("old", "new", "status"), [(5, 1, "failed"), (1, 5, "passed")])
def test_a_critical_issue_in_both_does_not_hide_a_loss(project, mode, old, new, status):
    gate = "gates: {candidate: new, no_worse_than: old, margin: 0.5}"
    rows = [(f"fabricated level {old}", f"fabricated level {new}")] * 5
    recorded(project, rows, f"mode: {mode}\nmetrics: [rubric.accuracy]\n{gate}")
    result = project.run()
    assert list(gates(result).values()) == [status]
    assert ("old was preferred in 5 of 5 cases" in result.text) == (status == "failed")


@pytest.mark.slow
def test_pairwise_mode_warns_that_a_critical_row_cannot_fail(project):
    recorded(project, [{"old": 5, "new": 1, "critical": True}], "mode: pairwise")
    assert "a critical row cannot fail in pairwise mode" in project.run().text
