"""The summary at the end of a run, `verdict show` and `verdict compare`."""

import math
import shutil
from pathlib import Path

import pytest
from support import rag_cases
from support.runs import INVENTED, conversation, make_case, make_run, make_suite
from support.suites import scored_suite
from wcwidth import wcswidth

from pytest_verdict.cli.main import main
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.models.batch.sender import WAITING
from pytest_verdict.reports.markdown import render_markdown
from pytest_verdict.reports.terminal import summary_lines


def summary(run, **options):
    return [line.text for line in summary_lines(run, **options)]


@pytest.fixture
def verdict(project, capsys):
    """Runs a command on these runs, saved as 0.json, 1.json and so on."""

    def verdict(command, *runs, status=0):
        for number, run in enumerate(runs):
            project.write(f"{number}.json", run.model_dump_json())
        capsys.readouterr()
        assert main(command.split()) == status
        return "".join(capsys.readouterr())

    return verdict


def test_a_suite_with_nothing_to_show_takes_one_line_unless_verbose():
    run = make_run(make_suite([1, 1], mean=0.5))
    assert summary(run) == [
        "support.eval.yaml (2 cases, judge scripted) passed: faithfulness 1.00, 1 gate",
        "Verdict: PASSED (0 calls, 0 cached, $0.00)",
    ]
    assert any("gate[faithfulness.mean] passed" in line for line in summary(run, verbose=True))


def test_it_ends_on_what_to_look_at_with_the_causes_of_a_failed_gate_first():
    run = make_run(make_suite([0] * 9, name="lenient", mean=0), make_suite([0.5, 1], mean=0.9))
    lines = summary(run)
    assert lines[-9].startswith("Look at 4 of the 10 that fell short")
    assert lines[-8] == '  support.eval.yaml::c0 "What about c0?" (fails gate[faithfulness.mean])'
    assert lines[-1] == f'    faithfulness 0.00 is below 0.7; unsupported: "{INVENTED}"'
    assert sum(INVENTED in line for line in summary(run, verbose=True)) == 10


@pytest.mark.slow
def test_the_example_fits_one_screen_and_ends_on_what_it_found(project, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "example_suite", project.path / "example_suite")
    monkeypatch.setenv("COLUMNS", "120")
    lines = project.run("example_suite", "--disable-warnings", subprocess=True).outlines
    assert sum(max(1, math.ceil(len(line) / 120)) for line in lines) <= 45
    assert "lend you a spare tent" in "".join(lines[-5:])


def test_verbose_lists_every_disagreement_with_the_labels():
    labelled = [(n % 2, n % 2 == 1 or n < 16) for n in range(60)]
    cases = [
        make_case(f"c{n}", value, metric_labels={"faithfulness": str(label)})
        for n, (value, label) in enumerate(labelled)
    ]
    run = make_run(make_suite(cases))
    assert "c14" not in "\n".join(summary(run, cases=False))
    assert "c14" in "\n".join(summary(run, cases=False, verbose=True))


def test_columns_align_with_wide_characters():
    cases = [make_case(tag, 0, tags=[tag]) for tag in ("返品について", "e\u0301te\u0301", "plain")]
    rows = [line for line in summary(make_run(make_suite(cases))) if "  @" in line]
    assert len(rows) == 3
    assert len({wcswidth(row.partition("0.00")[0]) for row in rows}) == 1


def test_the_closing_list_fits_the_screen_with_wide_characters():
    said = "返品の送料はいつでも無料です。" * 12
    case = make_case("a", 0, input=said, scores={"m": Score(0, said)})
    closing = summary(make_run(make_suite([case])))
    closing = closing[next(n for n, line in enumerate(closing) if line.startswith("Look at")) :]
    assert 100 < max(map(wcswidth, closing)) <= 120


def test_the_closing_list_quotes_an_invention_before_an_omission():
    scores = {
        name: Score(0, claims=(Claim(text, verdict, faulty=True),))
        for name, text, verdict in (
            ("a", "30 days", "missing"),
            ("b", "It is free.", "unsupported"),
        )
    }
    lines = summary(make_run(make_suite([make_case("a", 0, scores=scores)])))
    assert 'unsupported: "It is free."' in "\n".join(lines[-4:])


def test_compare_shows_the_calls_that_changed(verdict):
    before, after = (
        make_run(
            make_suite([make_case("a", value, tools_called=[{"name": name, "args": {"n": 1}}])])
        )
        for value, name in ((1, "refund"), (0, "cancel"))
    )
    text = verdict("compare 0.json 1.json", before, after)
    assert 'calls before [-refund-]({"n": 1})' in text
    assert 'calls now    {+cancel+}({"n": 1})' in text


def test_compare_shows_each_moved_case_and_says_when_a_run_is_partial(verdict):
    def case(id, value, days):
        return make_case(id, value, actual_output=f"{'So. ' * 200}Within {days} days.")

    before = make_suite([case("dip", 1, 30), case("Q&A-1", 1, 30), 1, 1, 1])
    after = make_suite(
        [case("dip", 0.8, 30), case("Q&A-1", 0, 60)], all_items=before.plan.all_items
    )
    text = verdict("compare 0.json 1.json", make_run(before), make_run(after))
    assert "Partial: this run has only 2 of 5 cases." in text
    assert text.index("Q&A-1 broke: faithfulness 1.00 -> 0.00") < text.index("dip dropped")
    for words in ("What about Q&A-1?", "Within [-30-] days.", "Within {+60+} days."):
        assert words in text
    assert "for a gain" in verdict("compare 1.json 0.json")
    assert "and 1 more, which --limit shows" in verdict("compare 0.json 1.json --limit 1")


def test_show_gives_one_case_in_full(verdict):
    answer = " ".join(f"word{n}" for n in range(500))
    cases = [make_case("Q&A-1", 0.5, actual_output=answer, metadata={"ticket": 7}), 1]
    run = make_run(make_suite(cases, mean=0.9))
    text = verdict("show 0.json --case Q&A-1", run)
    for words in (answer, "passage 2 Return shipping costs $6.", '{"ticket": 7}', "failed gate"):
        assert words in " ".join(text.split())
    assert verdict(f"show 0.json --case support.eval.yaml::{cases[0].name}") == text
    assert "Did you mean 'c1'?" in verdict("show 0.json --case c11", status=2)
    assert "Add --case ID" in verdict("show 0.json --calls", status=2)


def test_show_gives_a_conversation_once_with_its_fault_marked(verdict):
    text = " ".join(
        verdict("show 0.json --case chat", make_run(make_suite([conversation()]))).split()
    )
    assert 'calls lookup({"order": 9007199254740993})' in text
    assert "^^ FAULT wrong arguments failed card expired" in text
    assert '4 assistant Done. I have refunded you. ^^ FAULT contradicted: "I have refunded' in text
    assert (text.count("card expired"), text.count("base64")) == (1, 0)


def test_show_gives_an_error_once(verdict):
    error = Score(None, "It raised.\n  line 2", error="target_error")
    run = make_run(make_suite([make_case("c", 0, scores={"a": error, "b": error})]))
    assert verdict("show 0.json --case c", run).count("line 2") == 1


def test_a_one_case_run_is_listed_as_one(project, verdict):
    scored_suite(project, [1, 1, 1], "0.5")
    project.run("-k", "c1")
    assert "1 of 3" in verdict("runs")


@pytest.mark.slow
def test_calls_are_the_judges_exact_prompts_and_replies_while_the_cache_has_them(
    project, verdict, wire
):
    project.rows("s.jsonl", [{**row, "id": f"c{n}"} for n, row in enumerate(rag_cases.cases(1))])
    project.write("s.eval.yaml", "cases: s.jsonl\nmetrics: [faithfulness]")
    for _ in ("paid", "cached"):
        project.run("--evals-judge=openai:gpt-4.1")
        text = verdict("show latest --case c0 --calls")
        [request] = wire.requests
        for message in request.body["messages"]:
            assert f"--- {message['role']}\n{message['content']}\n" in text
        assert "--- reply\n{" in text
    assert main(["cache", "clear"]) == 0
    assert "is not in the cache" in verdict("show latest --case c0 --calls")


def test_failed_tests_have_their_turn_beside_the_many_causes_of_a_gate():
    run = make_run(make_suite([0] * 9, name="gated", mean=0.9), make_suite([0.5], name="strict"))
    assert summary(run)[-6] == '  strict::c0 "What about c0?" (failed)'


def test_a_case_that_only_waits_for_a_batch_has_not_fallen_short():
    waiting = {"faithfulness": Score(None, "Waiting.", error=WAITING)}
    cases = [make_case("later", 1, scores=waiting)]
    cases.append(make_case("wrong", 1, scores={**waiting, "contains": Score(0)}))
    run = make_run(make_suite(cases))
    for text in ("\n".join(summary(run)), render_markdown(run)):
        assert "What about wrong?" in text
        assert "What about later?" not in text


def test_a_plain_test_of_several_cases_is_found_by_its_name_and_blamed_once(project, verdict):
    project.write(
        "test_own.py",
        """
import pytest
from pytest_verdict import Case

@pytest.mark.parametrize("place", ["日本"])
def test_two(judge, place):
    for text in ("first", "second"):
        judge.check(Case(actual_output=text, expected_output=text), equals=1)
    assert not place, "my own words"
""",
    )
    project.run("--evals-markdown=summary.md")
    for name in ("test_two[日本]", r"test_own.py::test_two[\u65e5\u672c]"):
        text = verdict(f"show latest --case {name}")
        assert "first" in text
        assert "second" in text
    markdown = (project.path / "summary.md").read_text(encoding="utf-8")
    assert markdown.partition("###")[0].count("my own words") == 1


@pytest.mark.slow
def test_a_plain_run_imports_no_report_that_it_does_not_write(project, pytester):
    project.write("a.eval.yaml", "cases: [{input: a, actual_output: b}]\nmetrics: {contains: b}")
    project.write("conftest.py", "import sys\ndef pytest_unconfigure(): print(*sys.modules)")
    loaded = pytester.runpytest_subprocess("--evals").stdout.str()
    assert "pytest_verdict.reports.terminal" in loaded
    unused = ("html", "markdown", "charts", "plots", "listings", "comparison")
    assert [name for name in unused if f"pytest_verdict.reports.{name}" in loaded] == []
    assert "pytest_verdict.analysis.mutations" not in loaded
    assert "pytest_verdict.mutation" not in loaded
